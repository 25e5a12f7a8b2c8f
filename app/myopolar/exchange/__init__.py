"""The DICOM network: C-ECHO and C-STORE."""

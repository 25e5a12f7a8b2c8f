"""The DICOM network, and results on their way to other systems."""

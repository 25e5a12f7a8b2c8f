"""MR DICOM and NIfTI, turned into one `MdeStudy` or one clear refusal."""

"""What all of training shares: labelled cases, splits, fitting, calibration and export."""

"""The cohort file, and measures of agreement and calibration."""

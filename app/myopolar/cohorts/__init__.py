"""The cohort file, labs' logs, and measures of agreement and calibration."""

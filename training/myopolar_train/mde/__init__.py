"""Training the delayed-enhancement classifier."""

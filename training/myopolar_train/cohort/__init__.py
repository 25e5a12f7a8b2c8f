"""Cohorts: built from an export, and loaded as labelled maps."""

"""Cohorts: built from a PACS export, and loaded as labelled cases."""

"""Perfusion studies in, reports out, in batches."""

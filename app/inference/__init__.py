"""Studies in, reports out, in batches."""

"""All work that no request waits for: assembly, analysis, delivery and retention."""

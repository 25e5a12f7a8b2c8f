"""myopolar beside other ways to serve the same work."""

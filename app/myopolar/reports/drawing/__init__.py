"""Bull's-eyes and slices, the same on the page, in the PDF and in a capture."""

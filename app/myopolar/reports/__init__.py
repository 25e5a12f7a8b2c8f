"""A stored report as text, pictures and documents. No clinical logic."""

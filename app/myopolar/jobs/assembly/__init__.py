"""Turning the images that a PACS has sent into studies and their revisions."""

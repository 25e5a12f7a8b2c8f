"""The measured tables of the docs: a module or a folder for each page."""

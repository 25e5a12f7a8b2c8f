"""The printed page, and the picture that is typeset like it."""

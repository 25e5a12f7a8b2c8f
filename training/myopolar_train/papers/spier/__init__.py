"""Spier et al., 2019: four networks that classify a polar map."""

"""Polar maps with known truth."""

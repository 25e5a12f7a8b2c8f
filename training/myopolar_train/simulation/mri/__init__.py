"""Randomised synthetic late-enhancement studies."""

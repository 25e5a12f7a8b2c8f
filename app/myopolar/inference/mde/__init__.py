"""Delayed-enhancement studies in, reports out."""

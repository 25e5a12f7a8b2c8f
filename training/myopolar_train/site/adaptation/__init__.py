"""Fitting a starter to one site."""

"""Fitting the starter to one site."""

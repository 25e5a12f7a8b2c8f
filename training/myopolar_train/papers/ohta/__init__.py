"""Ohta et al., 2019: three networks that name the pattern of enhancement."""

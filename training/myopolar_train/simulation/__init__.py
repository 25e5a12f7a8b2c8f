"""Seeded studies with known truth. Nothing here needs the `train` extra."""

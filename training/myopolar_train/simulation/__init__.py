"""Seeded polar maps with known truth."""

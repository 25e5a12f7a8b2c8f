"""The left ventricle in a volume: where it is, its wall, its uptake and how it beats."""

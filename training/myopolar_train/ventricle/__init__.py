"""Training of the network that finds the ventricle, on phantoms alone."""

"""The network that finds the ventricle, trained on phantoms alone."""

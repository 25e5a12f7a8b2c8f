"""Short-axis MRI: finding the left ventricle, and the views that networks read."""

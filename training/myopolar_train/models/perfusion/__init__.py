"""The graph network that finds abnormal perfusion, and the starter bundle."""

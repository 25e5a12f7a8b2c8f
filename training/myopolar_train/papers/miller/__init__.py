"""Miller et al., 2023: three ways of training for obstructive CAD."""

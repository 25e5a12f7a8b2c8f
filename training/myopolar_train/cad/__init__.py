"""The obstructive-CAD network of Miller et al., 2023: its cohorts, training and evidence."""

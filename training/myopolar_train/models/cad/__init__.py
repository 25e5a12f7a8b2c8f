"""The obstructive-CAD network, trained as in Miller et al., 2023."""

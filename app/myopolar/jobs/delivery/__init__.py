"""Getting results to the operator's destinations."""

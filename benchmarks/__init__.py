"""Everything that makes a figure in the docs. None of it is in the wheel."""

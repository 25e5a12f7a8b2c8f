"""The methods and experiments of the three source papers."""

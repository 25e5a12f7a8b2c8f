"""The tables and every query. Each function works in the transaction it is given."""

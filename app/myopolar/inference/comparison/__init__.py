"""A study beside an earlier one. It reads stored reports, and runs no network."""

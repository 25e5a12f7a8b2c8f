"""Arrays and anatomy. Nothing here does I/O."""

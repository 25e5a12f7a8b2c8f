"""The reading room: server-rendered pages with no clinical logic."""

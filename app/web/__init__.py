"""The reading room: server-rendered pages with no clinical logic."""

from app.web.room import add_pages

__all__ = ["add_pages"]

"""The measurements behind docs/model.md."""

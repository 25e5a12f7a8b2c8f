"""The measurements behind docs/validation/model.md."""

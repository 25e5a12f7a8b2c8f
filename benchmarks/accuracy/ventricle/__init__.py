"""The measurements behind docs/validation/ventricle.md."""

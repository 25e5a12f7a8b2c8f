"""The measurements behind docs/ventricle.md."""

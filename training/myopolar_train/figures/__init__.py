"""The measurements behind the tables of docs/model.md."""

"""The networks that read delayed-enhancement MRI."""

"""The networks that read MRI."""

"""The networks that the service ships, and how each is trained."""

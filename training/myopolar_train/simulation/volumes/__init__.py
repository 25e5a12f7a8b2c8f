"""The phantom: a beating 3-D heart in a torso, seen by a camera."""

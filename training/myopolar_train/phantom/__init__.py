"""A beating 3-D heart in a torso, seen by a camera, with everything about it known."""

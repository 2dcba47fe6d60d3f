"""A job from start to finish: planning it, rendering its segments, and moving the output into place."""

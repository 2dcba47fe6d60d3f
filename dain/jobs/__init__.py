"""A job from start to finish: its plan, its segments, the workers that render them, and the output's safe arrival."""

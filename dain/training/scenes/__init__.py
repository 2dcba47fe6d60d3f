"""Generated scenes, whose frames and motion are known at any time."""

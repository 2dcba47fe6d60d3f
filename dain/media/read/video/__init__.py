"""Video files, animations and pipes as the input."""

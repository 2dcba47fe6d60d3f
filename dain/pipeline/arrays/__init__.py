"""`interpolate_frames`: arrays, tensors and PIL images in, and the same out."""

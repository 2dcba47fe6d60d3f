"""The inference path for video: the same network as the plain modules, with all but its convolutions in our kernels."""

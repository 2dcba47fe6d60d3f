"""A block of convolutions in its fused forms: for CPUs, for tensor cores, and by torch's own library."""

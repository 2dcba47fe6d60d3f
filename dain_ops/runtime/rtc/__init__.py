"""Compiles kernels for a GPU at run time. For an NVIDIA card it needs no torch, so it can work while that imports."""

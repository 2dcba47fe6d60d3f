"""Differentiable ops for frame interpolation, with CUDA, CPU and PyTorch back ends."""

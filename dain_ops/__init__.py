"""Differentiable ops for frame interpolation, with CUDA, CPU and PyTorch back ends."""

from .correlations.cost_volumes import Correlation, SpatialCorrelationSampler, correlation, spatial_correlation_sample
from .correlations.local_attention import LocalAttention, TorchLocalAttention, f_similar, f_weighting

__all__ = [
    "Correlation",
    "LocalAttention",
    "SpatialCorrelationSampler",
    "TorchLocalAttention",
    "correlation",
    "f_similar",
    "f_weighting",
    "spatial_correlation_sample",
]

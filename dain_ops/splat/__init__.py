"""AdaptiveWeightInterpolation: a confidence-weighted forward splat of two frames."""

from .ops import AdaptiveWeightInterpolationModule, adaptive_weight_interpolation

__all__ = ["AdaptiveWeightInterpolationModule", "adaptive_weight_interpolation"]

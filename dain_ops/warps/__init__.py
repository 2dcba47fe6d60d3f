"""Backward warps: Interpolation, InterpolationCh and FilterInterpolation."""

from .ops import (
    FilterInterpolationModule,
    InterpolationChModule,
    InterpolationModule,
    filter_interpolation,
    interpolation,
    interpolation_ch,
)

__all__ = [
    "FilterInterpolationModule",
    "InterpolationChModule",
    "InterpolationModule",
    "filter_interpolation",
    "interpolation",
    "interpolation_ch",
]

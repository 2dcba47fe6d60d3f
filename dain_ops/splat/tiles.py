"""Launches splat/splat_tiles.cu, the quick way through AdaptiveWeightInterpolation on a GPU.

`both` holds the fields of a Directions struct. `saved` and `blending` hold those of the structs of their names.
"""

import torch
from torch import Tensor

from ..common.bins import NO_BINS, Gather, new_bins
from ..launching import Arguments, fits_tile_grids, launch_tiles, pixels
from ..registration import KERNELS
from ..runtime.library import Defines

_confidence = KERNELS.kernel("splat/splat_tiles.cu", "splat_confidence")
_splat = Gather("splat/splat_tiles.cu", "splat")
_blend = KERNELS.kernel("splat/splat_tiles.cu", "splat_blend")
_source_backward = KERNELS.kernel("splat/splat_tiles.cu", "splat_source_backward")
_image_backward = Gather("splat/splat_tiles.cu", "splat_image_backward")

_MAX_CHANNELS = 3
_TUNING = {"TILE_WARPS": 4, "THREAD_ROWS": 4, "WINDOW_CELLS": 1536, "STRIP_ROWS": 17}


def may_apply(image: Tensor) -> bool:
    """Whether the tiled kernels may run, and so need the `saved` buffer. It reads no size that may be dynamic."""
    return image.is_cuda and image.dtype != torch.float64 and image.shape[1] <= _MAX_CHANNELS


def applies(image: Tensor) -> bool:
    return may_apply(image) and fits_tile_grids(image.shape)


def tile_defines(channels: int, clamp: bool) -> dict[str, int]:
    return {"CHANNELS": channels, "CLAMPED": int(clamp), **_TUNING}


def confidence(like: Tensor, roots: Tensor, saved: Tensor, both: Arguments, defines: Defines) -> None:
    """For both directions, computes the square root of each pixel's confidence, and what backward needs in `saved`."""
    launch_tiles(_confidence, like, roots, *saved, *NO_BINS, *both, defines=defines, copies=2)


def splat(result: Tensor, roots: Tensor, saved: Tensor, blending: Arguments, both: Arguments, defines: Defines) -> None:
    """The whole forward pass."""
    bins = new_bins(result, 2 * len(result))
    launch_tiles(_confidence, result, roots, *saved, *bins, *both, defines=defines, copies=2)
    _splat(result, 2, blending[0], roots, *bins, *both, defines=defines)
    _blend(result, pixels(result), result, *blending, *both, defines=defines)


def splat_backward(
    needs: list[bool],
    grad: Tensor,
    roots: Tensor,
    saved: Tensor,
    blending: Arguments,
    both: Arguments,
    defines: Defines,
) -> list[Tensor | None]:
    """The float32 gradients of the two images and the two flows."""
    batch, channels, height, width = grad.shape
    planes = zip(needs, (channels, channels, 2, 2), strict=True)
    gradients = [roots.new_empty(batch, count, height, width) if needed else None for needed, count in planes]
    for_images = any(needs[:2])
    pulls = torch.empty_like(roots) if for_images else None
    bins = new_bins(grad, 2 * batch) if for_images else NO_BINS
    signs, slopes = saved
    arguments = (*gradients, pulls, grad, roots, signs, slopes, *blending, *bins, *both)
    launch_tiles(_source_backward, grad, *arguments, defines=defines, copies=2)
    if for_images:
        _image_backward(grad, 2, *gradients, pulls, signs, slopes, *bins, *both, defines=defines)
    return gradients

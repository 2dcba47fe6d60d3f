"""Launches warps/warp_tiles.cu, the quick way to warp many channels on a GPU. `warp` holds a Warp struct's fields."""

from torch import Tensor

from ..common.bins import Gather, new_bins
from ..launching import Arguments, launch_tiles, pixels, suits_tiles
from ..registration import KERNELS
from ..runtime.library import Defines

_forward = KERNELS.kernel("warps/warp_tiles.cu", "warp_forward")
_backward = KERNELS.kernel("warps/warp_tiles.cu", "warp_backward")
_bin_sources = KERNELS.kernel("warps/warp_tiles.cu", "warp_bin_sources")
_image_backward = Gather("warps/warp_tiles.cu", "warp_image_backward")

_LARGEST_SIZE = 4
_MIN_CHANNELS = 8  # This must be at least the kernels' GROUP of channels.
_TUNING = {"GROUP": 7, "TILE_WARPS": 8, "THREAD_ROWS": 1, "WINDOW_CELLS": 1024, "STRIP_ROWS": 33}


def applies(image: Tensor, size: int) -> bool:
    return image.shape[1] >= _MIN_CHANNELS and size <= _LARGEST_SIZE and suits_tiles(image)


def tile_defines(filtered: bool, size: int) -> dict[str, int]:
    return {"HAS_FILTER": int(filtered), "FILTER_SIZE": size, **_TUNING}


def forward(result: Tensor, warp: Arguments, defines: Defines) -> None:
    launch_tiles(_forward, result, result, *warp, defines=defines)


def backward(
    grad_flow: Tensor | None, grad_filter: Tensor | None, grad: Tensor, warp: Arguments, defines: Defines
) -> None:
    launch_tiles(_backward, grad, grad_flow, grad_filter, grad, *warp, defines=defines)


def image_backward(sums: Tensor, grad: Tensor, warp: Arguments, defines: Defines) -> None:
    bins = new_bins(grad, len(grad))
    _bin_sources(grad, pixels(grad), *bins, *warp, defines=defines)
    groups = -(-grad.shape[1] // int(defines["GROUP"]))
    _image_backward(grad, groups, sums, grad, *bins, *warp, defines=defines)

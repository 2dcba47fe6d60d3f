"""Launches separable/separable_tiles.cu, the quick way through SeparableConv on a GPU."""

import torch
from torch import Tensor

from ..launching import Arguments, channel_group, suits_tiles
from ..registration import KERNELS, Gradients
from ..runtime import Kernel
from ..runtime.library import Argument

_conv = KERNELS.kernel("separable/separable_tiles.cu", "separable_conv")
_filter_backward = KERNELS.kernel("separable/separable_tiles.cu", "separable_conv_filter_backward")
_image_backward = KERNELS.kernel("separable/separable_tiles.cu", "separable_conv_image_backward")

_WARP = 32
_SIZES = range(4, 62)  # The window of a larger filter would not fit in 48 KB of shared memory.
_TUNING = {"TAPS": 17, "PIXELS": 3, "WARPS": 4, "IMAGE_ROWS": 13}


def applies(image: Tensor, size: int) -> bool:
    return size in _SIZES and suits_tiles(image)


def tile_defines(size: int, group: int) -> dict[str, int]:
    passes = -(-size // _TUNING["TAPS"])
    return {**_TUNING, "FILTER_SIZE": size, "GROUP": group, "TAPS": -(-size // passes)}


def _over_results(kernel: Kernel, result: Tensor, size: int, *arguments: Argument) -> None:
    batch, _, height, width = result.shape
    defines = tile_defines(size, channel_group(result))
    grid = (-(-width // _WARP), -(-height // (defines["WARPS"] * defines["PIXELS"])), batch)
    kernel.launch_blocks(result, grid, (_WARP, defines["WARPS"], 1), *arguments, defines=defines)


def forward(result: Tensor, image: Tensor, vertical: Tensor, horizontal: Tensor) -> None:
    _over_results(_conv, result, vertical.shape[1], result, image, vertical, horizontal, *result.shape[1:])


def backward(needs: list[bool], grad: Tensor, image: Tensor, vertical: Tensor, horizontal: Tensor) -> Gradients:
    batch, channels, height, width = image.shape
    size, group = vertical.shape[1], channel_group(image)
    conv: Arguments = (image, vertical, horizontal, *grad.shape[1:])
    grad_image = image.new_empty(image.shape) if needs[0] else None
    grad_vertical = vertical.new_empty(vertical.shape) if needs[1] else None
    grad_horizontal = vertical.new_empty(vertical.shape, dtype=torch.float32) if needs[2] else None
    if needs[0]:
        defines = tile_defines(size, group)
        across = -(-width // (_WARP * defines["WARPS"])) * (channels // group)
        grid, block = (across, -(-height // defines["IMAGE_ROWS"]), batch), (_WARP, defines["WARPS"], 1)
        _image_backward.launch_blocks(image, grid, block, grad_image, grad, *conv, defines=defines)
    if any(needs[1:]):
        _over_results(_filter_backward, grad, size, grad_vertical, grad_horizontal, grad, *conv)
    return grad_image, grad_vertical, None if grad_horizontal is None else grad_horizontal.to(image.dtype)

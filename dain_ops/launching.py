"""Helpers for launching per-pixel kernels (common/lanes.h), scatters (common/sums.h) and tiled kernels."""

import functools
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from .registration import KERNELS
from .runtime import Kernel
from .runtime.library import Argument, Defines
from .runtime.recording import RECORDING

Arguments = tuple[Argument, ...]

_finish_sums = KERNELS.kernel("common/sums.cu", "finish_sums")

_ALIGNMENT = 16  # The bytes of a thread's widest load.
_TILE_COLUMNS = 32
_LARGEST_TILED_SIDE = 2**15 - 1  # So that two coordinates fit in one int.
_MAX_TILED_PIXELS = 2**27  # So that an int can index the bins of both directions.


def pixels(tensor: Tensor) -> tuple[int, int, int]:
    """The extent that covers each pixel of each image."""
    batch, _, height, width = tensor.shape
    return width, height, batch


def empty_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def empty_planes(like: Tensor, channels: int, dtype: torch.dtype | None = None) -> Tensor:
    batch, _, height, width = like.shape
    return like.new_empty(batch, channels, height, width, dtype=dtype)


def scratch(like: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """A temporary buffer between one call's kernels. It is recorded, so that a shortcut can allocate it again."""
    tensor = like.new_empty(shape, dtype=dtype)
    if (events := RECORDING.get()) is not None:
        events.append(tensor)
    return tensor


def are_aligned(tensors: Sequence[Tensor]) -> bool:
    """Whether every tensor starts at an aligned address.

    This must be the only test of addresses that chooses a kernel, because it is the only one that shortcuts.py repeats
    before it replays a call.
    """
    return functools.reduce(operator.or_, map(Tensor.data_ptr, tensors)) % _ALIGNMENT == 0


def channel_group(image: Tensor) -> int:
    """GROUP in lanes.h: how many channels one thread handles at once."""
    return cuda_group(image.shape[1]) if image.is_cuda else 1


def cuda_group(channels: int) -> int:
    return 4 if channels % 4 == 0 else 3 if channels % 3 == 0 else 2 if channels % 2 == 0 else 1


def scatter(
    kernel: Kernel, like: Tensor, sums: Tensor, terms: int, *arguments: Argument, defines: Defines | None = None
) -> None:
    """Adds to `sums` from each pixel of `like`. A pixel gives at most `terms` terms to any one target."""
    extent = pixels(like)
    if not (like.is_cuda and torch.are_deterministic_algorithms_enabled()):
        kernel(like, extent, sums, None, None, 0, *arguments, defines=defines)
        return
    plane = extent[0] * extent[1]
    fraction_bits = 62 - (terms * plane).bit_length()  # No overflow, even if every pixel lands on one target.
    target = (sums, torch.zeros_like(sums, dtype=torch.int32), torch.zeros_like(sums, dtype=torch.int64), fraction_bits)
    for step in (1, 2):
        kernel(like, extent, *target, *arguments, defines={**(defines or {}), "SCATTER_PASS": step})
    _finish_sums(sums, (plane, 1, sums.numel() // plane), *target, plane)


def fits_tile_grids(shape: torch.Size) -> bool:
    batch, _, height, width = shape
    return max(shape) <= _LARGEST_TILED_SIDE and batch * height * width <= _MAX_TILED_PIXELS


def suits_tiles(image: Tensor) -> bool:
    """Whether the kernels that work in tiles take this image. They sum in float32."""
    return image.is_cuda and image.dtype != torch.float64 and fits_tile_grids(image.shape)


def launch_tiles(kernel: Kernel, like: Tensor, *arguments: Argument, defines: Defines, copies: int = 1) -> None:
    """Runs `copies` neighbouring blocks for each tile of pixels (see common/window.h)."""
    batch, _, height, width = like.shape
    warps = int(defines["TILE_WARPS"])
    grid = (-(-width // _TILE_COLUMNS) * copies, -(-height // (warps * int(defines["THREAD_ROWS"]))), batch)
    kernel.launch_blocks(like, grid, (_TILE_COLUMNS, warps, 1), *arguments, defines=defines)

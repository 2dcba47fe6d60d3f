"""Launches the family's kernels.

A volume holds one number per pixel and tap, as (B,T,H,W) or, with `taps_last`, as (B,H,W,T). Two sums are all that the
family needs, because each is the other's derivative: over channels into a volume, and over a volume's taps.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..checks import check_indexable
from ..registration import KERNELS, wide
from ..runtime.library import CUDA_TYPE_NAMES
from .geometry import Axis

_CORRELATE = KERNELS.kernel("correlation.cu", "correlate")
_SUM_TAPS = KERNELS.kernel("correlation.cu", "sum_taps")
_SUM_MIRRORED_TAPS = KERNELS.kernel("correlation.cu", "sum_mirrored_taps")
_CORRELATE_ROWS = KERNELS.kernel("correlation_cpu.cpp", "correlate_rows")
_SUM_TAPS_ROWS = KERNELS.kernel("correlation_cpu.cpp", "sum_taps_rows")
_SUM_WINDOWS = KERNELS.kernel("correlation_window.cpp", "sum_windows")
_SPREAD_WINDOWS = KERNELS.kernel("correlation_window.cpp", "spread_windows")

_WARP = 32
_CPU_LANES = 8
_CPU_CHUNK_ELEMENTS = 2**20  # Padded copies of about this size are still in the cache when the kernel reads them.
_FEW_PIXELS = 2**14  # Below this, full-sized tiles would leave most of a GPU without a thread.


class Layout(NamedTuple):
    """How to read a volume, and the factor on every sum."""

    down: Axis
    across: Axis
    taps_last: bool
    scale: float = 1.0

    def strides(self, image: Tensor) -> tuple[int, int]:
        """From tap to tap, and from pixel to pixel."""
        return (1, self.down.taps * self.across.taps) if self.taps_last else (image.shape[2] * image.shape[3], 1)


def correlate(volume: Tensor, first: Tensor, second: Tensor, layout: Layout) -> None:
    """volume[tap, pixel] = sum over channels of first[pixel] * second[pixel + tap]"""
    down, across = layout.down, layout.across
    if first.is_cuda:
        defines = _defines_for(first, volume, layout)
        parts = -(-down.taps // int(defines["TILE_TAPS"])) * across.taps
        extent, sizes = _tiling(first, layout, defines, parts)
        _CORRELATE(first, extent, volume, first, second, *sizes, layout.scale, defines=defines)
        return
    for part, pitch, rows in _padded_chunks(volume, across, first, second):
        sizes = (*first.shape[1:], pitch, *layout.strides(first), *down[:3], *across[:3])
        _CORRELATE_ROWS(first, (1, first.shape[2], len(part)), part, *rows, *sizes, layout.scale)


def sum_taps(result: Tensor, source: Tensor, volume: Tensor, layout: Layout, mirrored: bool = False) -> Tensor:
    """result[pixel] = sum over taps of volume[tap, pixel] * source[pixel + tap]

    `mirrored` gives the transpose, which reads both at pixel - tap.
    """
    if source.is_cuda:
        defines = _defines_for(source, volume, layout)
        extent, sizes = _tiling(source, layout, defines, -(-source.shape[1] // int(defines["TILE_CHANNELS"])))
        kernel = _SUM_MIRRORED_TAPS if mirrored else _SUM_TAPS
        kernel(source, extent, result, source, volume, *sizes, layout.scale, defines=defines)
        return result
    planes = volume.permute(0, 3, 1, 2) if layout.taps_last else volume
    for part, pitch, rows in _padded_chunks(result, layout.across, source, planes):
        sizes = (*source.shape[1:], pitch, mirrored, *layout.down[:3], *layout.across[:3])
        _SUM_TAPS_ROWS(source, (1, source.shape[2], len(part)), part, *rows, *sizes, layout.scale)
    return result


def new_dense_volume(image: Tensor, layout: Layout) -> Tensor:
    batch, _, height, width = image.shape
    shape = (batch, layout.down.taps * layout.across.taps, height, width)
    check_indexable("the correlation before its stride", torch.empty(shape, device="meta"))
    return image.new_empty(shape, dtype=wide(image.dtype))


def sum_windows(result: Tensor, dense: Tensor, layout: Layout) -> None:
    arguments = _window_arguments(dense, result, layout)
    _SUM_WINDOWS(result, _extent(result), result, dense, *arguments, defines=window_defines(layout.down, layout.across))


def spread_windows(dense: Tensor, grad: Tensor, layout: Layout) -> Tensor:
    arguments = _window_arguments(dense, grad, layout)
    _SPREAD_WINDOWS(grad, _extent(dense), dense, grad, *arguments, defines=window_defines(layout.down, layout.across))
    return dense


def window_defines(down: Axis, across: Axis) -> dict[str, int]:
    return {"WINDOW_Y": down.window, "WINDOW_X": across.window, "STRIDE_Y": down.stride, "STRIDE_X": across.stride}


@functools.cache
def tile_defines(down: Axis, across: Axis, volume_dtype: torch.dtype, small_tiles: bool) -> dict[str, int | str]:
    passes = -(-down.taps // 9)
    return {
        "VOLUME": CUDA_TYPE_NAMES[volume_dtype],
        **{f"{name}_Y": value for name, value in zip(("TAPS", "STEP", "CENTRE"), down, strict=False)},
        **{f"{name}_X": value for name, value in zip(("TAPS", "STEP", "CENTRE"), across, strict=False)},
        "TILE_ROWS": 2 if small_tiles else 4,
        "TILE_TAPS": -(-down.taps // passes),
        "TILE_CHANNELS": 4 if small_tiles else 8,
    }


def _defines_for(image: Tensor, volume: Tensor, layout: Layout) -> dict[str, int | str]:
    batch, _, height, width = image.shape
    # float64 takes twice the registers.
    small_tiles = batch * height * width <= _FEW_PIXELS or image.dtype == torch.float64
    return tile_defines(layout.down, layout.across, volume.dtype, small_tiles)


def _tiling(
    image: Tensor, layout: Layout, defines: dict[str, int | str], parts: int
) -> tuple[tuple[int, int, int], tuple[int, ...]]:
    """The extent, and the sizes that ThreadTile in correlation.cu needs to share it out."""
    batch, channels, height, width = image.shape
    strip_width = max(1, min(width, _WARP))
    strips = -(-width // strip_width)
    band = layout.down.step * int(defines["TILE_ROWS"])
    row_groups = height // band * layout.down.step + min(height % band, layout.down.step)
    extent = (strip_width * parts * strips * row_groups, 1, batch)
    return extent, (channels, height, width, *layout.strides(image), strip_width, strips)


def _padded_chunks(result: Tensor, across: Axis, *images: Tensor) -> Iterator[tuple[Tensor, int, list[Tensor]]]:
    """A few batch items at a time: their part of the result, and the images as correlation_cpu.cpp reads them."""
    if not result.numel():
        return
    batch, _, height, width = images[0].shape
    # One margin lies between each row and the next. Whole vectors keep the unshifted loads aligned.
    margin = -(-max(across.reach()) // _CPU_LANES) * _CPU_LANES
    pitch = -(-width // _CPU_LANES) * _CPU_LANES + margin
    item_size = height * pitch * sum(image.shape[1] for image in images)
    chunk = max(1, min(batch, _CPU_CHUNK_ELEMENTS // max(item_size, 1)))
    buffers = []
    for image in images:
        flat = image.new_zeros(margin + chunk * height * image.shape[1] * pitch)
        buffers.append(flat[margin:].view(chunk, height, image.shape[1], pitch)[..., :width])
    for start in range(0, batch, chunk):
        part = result[start : start + chunk]
        for buffer, image in zip(buffers, images, strict=True):
            buffer[: len(part)].copy_(image[start : start + chunk].transpose(1, 2))
        yield part, pitch, buffers


def _extent(volume: Tensor) -> tuple[int, int, int]:
    return volume.shape[3], volume.shape[2], volume.shape[0] * volume.shape[1]


def _window_arguments(dense: Tensor, windowed: Tensor, layout: Layout) -> tuple[int, ...]:
    """Two WindowAxis structs."""
    return (dense.shape[2], windowed.shape[2], *layout.down[3:], dense.shape[3], windowed.shape[3], *layout.across[3:])

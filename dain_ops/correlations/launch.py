"""Launches the family's kernels.

A volume is (B,T,H,W): one number per tap and pixel. Two sums are all that the family needs, because each is the
other's derivative: over channels into a volume, and over a volume's taps.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..checks import check_indexable
from ..launching import are_aligned
from ..registration import KERNELS
from . import tiles
from .geometry import Axis, Layout
from .tiling import COLUMN_SOURCE, QUAD_SOURCE, Tiling, choose_tiling

_CUDA_KERNELS = {
    (source, name): KERNELS.kernel(source, name)
    for source in (QUAD_SOURCE, COLUMN_SOURCE)
    for name in ("correlate", "sum_taps", "sum_mirrored_taps")
}
_CORRELATE_ROWS = KERNELS.kernel("correlations/correlation_cpu.cpp", "correlate_rows")
_SUM_TAPS_ROWS = KERNELS.kernel("correlations/correlation_cpu.cpp", "sum_taps_rows")
_SUM_WINDOWS = KERNELS.kernel("correlations/correlation_window.cpp", "sum_windows")
_SPREAD_WINDOWS = KERNELS.kernel("correlations/correlation_window.cpp", "spread_windows")

_CPU_LANES = 8
_CPU_CHUNK_ELEMENTS = 2**20  # Padded copies of about this size are still in the cache when the kernel reads them.


def correlate(volume: Tensor, first: Tensor, second: Tensor, layout: Layout) -> Tensor:
    """volume[tap, pixel] = sum over channels of first[pixel] * second[pixel + tap]"""
    if plan := tiles.plan(layout, first, second, volume):
        plan.correlate(volume, first, second)
        return volume
    if layout.taps_last:
        planes = correlate(new_volume(first, layout, first.dtype), first, second, layout._replace(taps_last=False))
        return volume.copy_(planes.permute(0, 2, 3, 1))
    if first.is_cuda:
        tiling = _tiling(volume, first, second, layout)
        kernel, extent = _CUDA_KERNELS[tiling.source, "correlate"], (tiling.threads_over_channels, 1, first.shape[0])
        kernel(first, extent, volume, first, second, *tiling.sizes, layout.scale, defines=tiling.defines)
        return volume
    for part, pitch, rows in _padded_chunks(volume, layout.across, first, second):
        sizes = (*first.shape[1:], pitch, *layout.down[:3], *layout.across[:3])
        _CORRELATE_ROWS(first, (1, first.shape[2], len(part)), part, *rows, *sizes, layout.scale)
    return volume


def sum_taps(result: Tensor, source: Tensor, volume: Tensor, layout: Layout, mirrored: bool = False) -> Tensor:
    """result[pixel] = sum over taps of volume[tap, pixel] * source[pixel + tap]

    `mirrored` gives the transpose, which reads both at pixel - tap.
    """
    if plan := tiles.plan(layout, source, volume, result):
        plan.sum_taps(result, source, volume, mirrored)
        return result
    if source.is_cuda:
        tiling = _tiling(volume, source, result, layout)
        kernel = _CUDA_KERNELS[tiling.source, "sum_mirrored_taps" if mirrored else "sum_taps"]
        extent = (tiling.threads_over_taps, 1, source.shape[0])
        kernel(source, extent, result, source, volume, *tiling.sizes, layout.scale, defines=tiling.defines)
        return result
    for part, pitch, rows in _padded_chunks(result, layout.across, source, volume):
        sizes = (*source.shape[1:], pitch, mirrored, *layout.down[:3], *layout.across[:3])
        _SUM_TAPS_ROWS(source, (1, source.shape[2], len(part)), part, *rows, *sizes, layout.scale)
    return result


def new_volume(image: Tensor, layout: Layout, dtype: torch.dtype) -> Tensor:
    batch, _, height, width = image.shape
    volume = image.new_empty(batch, layout.down.taps * layout.across.taps, height, width, dtype=dtype)
    check_indexable("the correlation before its stride", volume)
    return volume


def sum_windows(result: Tensor, dense: Tensor, layout: Layout) -> None:
    arguments = _window_arguments(dense, result, layout)
    _SUM_WINDOWS(result, _extent(result), result, dense, *arguments, defines=window_defines(layout.down, layout.across))


def spread_windows(dense: Tensor, grad: Tensor, layout: Layout) -> Tensor:
    arguments = _window_arguments(dense, grad, layout)
    _SPREAD_WINDOWS(grad, _extent(dense), dense, grad, *arguments, defines=window_defines(layout.down, layout.across))
    return dense


def window_defines(down: Axis, across: Axis) -> dict[str, int]:
    return {"WINDOW_Y": down.window, "WINDOW_X": across.window, "STRIDE_Y": down.stride, "STRIDE_X": across.stride}


def _tiling(volume: Tensor, image: Tensor, other: Tensor, layout: Layout) -> Tiling:
    aligned = are_aligned((volume, image, other))
    return choose_tiling(image.shape, volume.dtype, layout.down, layout.across, aligned)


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

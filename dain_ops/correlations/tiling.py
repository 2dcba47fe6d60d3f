"""Chooses between the two sets of CUDA kernels, and shares an image out among their threads."""

import functools
from typing import NamedTuple

import torch

from ..runtime.library import CUDA_TYPE_NAMES
from .geometry import Axis

QUAD_SOURCE, COLUMN_SOURCE = "correlations/correlation_quads.cu", "correlations/correlation.cu"

_WARP = 32
_STRIP_QUADS = 8  # A line of cache wide, so that a warp covers four rows and its taps overlap the next warp's.
_FEW_PIXELS = 2**14  # Up to this, full-sized tiles would leave most of a GPU without a thread.
# A row of taps, and the pixels that it spans, must fit in registers.
_MAX_QUAD_TAPS, _LONGEST_QUAD_SPAN = 21, 40


class Tiling(NamedTuple):
    source: str
    defines: dict[str, int | str]
    sizes: tuple[int, ...]  # The kernels' arguments between their tensors and the scale.
    threads_over_channels: int  # For each batch item, in `correlate`.
    threads_over_taps: int  # In `sum_taps`.


def tile_defines(down: Axis, across: Axis, volume_dtype: torch.dtype, small_tiles: bool) -> dict[str, int | str]:
    passes = -(-down.taps // 9)
    return {
        "VOLUME": CUDA_TYPE_NAMES[volume_dtype],
        **{f"{name}_Y": value for name, value in zip(("TAPS", "STEP", "CENTRE"), down, strict=False)},
        **{f"{name}_X": value for name, value in zip(("TAPS", "STEP", "CENTRE"), across, strict=False)},
        "TILE_ROWS": 2 if small_tiles else 4,
        "TILE_TAPS": -(-down.taps // passes),
        "TILE_CHANNELS": 4 if small_tiles else 8,
        # Told that few blocks will do, the compiler spends registers on starting all of a step's loads together.
        "RESIDENT_BLOCKS": 2 if across.taps <= 9 and volume_dtype != torch.float64 else 1,
    }


@functools.lru_cache(maxsize=256)
def choose_tiling(shape: torch.Size, volume_dtype: torch.dtype, down: Axis, across: Axis, aligned: bool) -> Tiling:
    """`aligned` says that every tensor starts on a multiple of 16 bytes."""
    batch, channels, height, width = shape
    doubles = volume_dtype == torch.float64  # They take twice the registers.
    defines = tile_defines(down, across, volume_dtype, doubles or batch * height * width <= _FEW_PIXELS)
    channel_groups = -(-channels // int(defines["TILE_CHANNELS"]))

    row_fits = across.taps <= _MAX_QUAD_TAPS and sum(across.reach()) <= _LONGEST_QUAD_SPAN
    if aligned and width % 4 == 0 and row_fits and not doubles:
        row_quads = width // 4
        strip_quads = row_quads if row_quads % _STRIP_QUADS else _STRIP_QUADS
        threads = -(-height * row_quads // _WARP) * _WARP
        sizes = (channels, height, width, strip_quads)
        return Tiling(QUAD_SOURCE, defines, sizes, threads * down.taps, threads * channel_groups)

    strip_width = max(1, min(width, _WARP))
    strips = -(-width // strip_width)
    band = down.step * int(defines["TILE_ROWS"])
    threads = strip_width * strips * (height // band * down.step + min(height % band, down.step))
    tap_groups = -(-down.taps // int(defines["TILE_TAPS"])) * across.taps
    column_sizes = (channels, height, width, strip_width, strips)
    return Tiling(COLUMN_SOURCE, defines, column_sizes, threads * tap_groups, threads * channel_groups)

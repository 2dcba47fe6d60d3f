"""Plans and launches csrc/correlation_tiles.cu, the quickest of the family's CUDA kernels."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..launching import Arguments, are_aligned, fits_tile_grids
from ..registration import KERNELS
from ..runtime import Kernel
from ..runtime.cuda import shared_memory_limit
from .geometry import Axis, Layout

_correlate = KERNELS.kernel("correlation_tiles.cu", "correlate")
_sum_taps = KERNELS.kernel("correlation_tiles.cu", "sum_taps")
_sum_mirrored_taps = KERNELS.kernel("correlation_tiles.cu", "sum_mirrored_taps")
_sum_both_ways = KERNELS.kernel("correlation_tiles.cu", "sum_both_ways")

_COLUMNS, _ROW_QUADS, _QUAD_BYTES = 32, 8, 16
_PART_GAP = 4
_MOST_TAPS = 21  # A row of taps must fit in registers.


class ChannelTile(NamedTuple):
    """The constants of `correlate`, which csrc/correlation_tiles.cu knows in capitals."""

    tile_rows: int
    thread_rows: int
    step_channels: int
    stages: int
    resident_blocks: int


class TapTile(NamedTuple):
    """Those of the sums over taps. The tile's channels make an even number of parts."""

    tile_rows: int
    tile_channels: int
    thread_channels: int
    stages: int
    resident_blocks: int


# By the most taps along an axis.
_CHANNEL_TILES = {5: ChannelTile(4, 2, 8, 4, 1), 9: ChannelTile(8, 2, 8, 2, 1), 21: ChannelTile(2, 1, 8, 2, 1)}
_TAP_TILES = {5: TapTile(4, 32, 4, 3, 3), 9: TapTile(4, 32, 8, 3, 4), 21: TapTile(4, 64, 8, 2, 1)}


class Blocks(NamedTuple):
    """How one of the kernels is compiled and launched."""

    defines: dict[str, int]
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int


class Plan(NamedTuple):
    over_channels: Blocks
    over_taps: Blocks
    last_arguments: tuple[int, int, int, float]

    def correlate(self, volume: Tensor, first: Tensor, second: Tensor) -> None:
        self._launch(_correlate, self.over_channels, volume, first, second)

    def sum_taps(self, result: Tensor, source: Tensor, volume: Tensor, mirrored: bool) -> None:
        self._launch(_sum_mirrored_taps if mirrored else _sum_taps, self.over_taps, result, source, volume)

    def sum_both_ways(self, results: Sequence[Tensor], sources: Sequence[Tensor], volume: Tensor) -> None:
        """The straight sum of the first source, and the mirrored sum of the second."""
        defines, (across, down, batch), block, shared_bytes = self.over_taps
        straight, mirrored = ((results[i], sources[i], volume, *self.last_arguments) for i in (0, 1))
        grid = (2 * across, down, batch)
        _sum_both_ways.launch_blocks(
            volume, grid, block, *straight, *mirrored, defines=defines, shared_bytes=shared_bytes
        )

    def _launch(self, kernel: Kernel, blocks: Blocks, *tensors: Tensor) -> None:
        defines, grid, block, shared_bytes = blocks
        arguments: Arguments = (*tensors, *self.last_arguments)
        kernel.launch_blocks(tensors[0], grid, block, *arguments, defines=defines, shared_bytes=shared_bytes)


def _defines(layout: Layout, tile: ChannelTile | TapTile) -> dict[str, int]:
    down, across, _, taps_last = layout
    patch = {"TAPS_Y": down.taps, "TAPS_X": across.taps, "CENTRE_Y": down.centre, "CENTRE_X": across.centre}
    return {**patch, "TAPS_LAST": int(taps_last), **{name.upper(): value for name, value in tile._asdict().items()}}


def _row_quads(across: Axis) -> int:
    """Reach::TILE_QUADS"""
    return _ROW_QUADS + sum(-(-reach // 4) for reach in across.reach())


def _size_class(layout: Layout) -> int:
    return next(size for size in _TAP_TILES if max(layout.down.taps, layout.across.taps) <= size)


def over_channels(layout: Layout, shape: Sequence[int]) -> Blocks:
    (down, across, _, taps_last), (batch, _, height, width) = layout, shape
    tile = _CHANNEL_TILES[_size_class(layout)]
    rows, thread_rows, channels, stages, _ = tile
    part_threads = _ROW_QUADS * rows // thread_rows
    stage_quads = channels * (_ROW_QUADS * rows + _row_quads(across) * (rows + down.taps - 1))
    return Blocks(
        _defines(layout, tile),
        (-(-width // _COLUMNS), -(-height // rows), batch),
        (part_threads * (down.taps + thread_rows - 1), 1, 1),
        max(stages * stage_quads * _QUAD_BYTES, taps_last * part_threads * down.taps * across.taps * 4),
    )


def over_taps(layout: Layout, shape: Sequence[int]) -> Blocks:
    across, (batch, depth, height, width) = layout.across, shape
    tile = _TAP_TILES[_size_class(layout)]
    rows, channels, thread_channels, stages, _ = tile
    parts = channels // thread_channels
    ring_quads = (rows + stages - 1) * (channels * _row_quads(across) + _PART_GAP * parts)
    quads = ring_quads + stages * across.taps * _ROW_QUADS * rows
    return Blocks(
        _defines(layout, tile),
        (-(-width // _COLUMNS) * -(-depth // channels), -(-height // rows), batch),
        (_ROW_QUADS * rows * parts, 1, 1),
        quads * _QUAD_BYTES,
    )


@functools.lru_cache(maxsize=256)
def _plan(layout: Layout, shape: torch.Size, device_index: int) -> Plan | None:
    down, across, scale, _ = layout
    _, channels, height, width = shape
    if down.step != 1 or across.step != 1 or max(down.taps, across.taps) > _MOST_TAPS:
        return None
    if width % 4 or not fits_tile_grids(shape):
        return None
    both = over_channels(layout, shape), over_taps(layout, shape)
    if max(blocks.shared_bytes for blocks in both) > shared_memory_limit(device_index):
        return None
    return Plan(*both, (channels, height, width, scale))


def plan(layout: Layout, image: Tensor, *others: Tensor) -> Plan | None:
    """None unless these kernels take these contiguous tensors."""
    if not image.is_cuda or image.dtype != torch.float32 or not are_aligned((image, *others)):
        return None
    return _plan(layout, image.shape, image.get_device())

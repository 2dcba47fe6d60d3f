"""Plans and launches correlations/correlation_tiles.cu, the quickest of the family's CUDA kernels."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..launching import are_aligned, fits_tile_grids
from ..registration import KERNELS
from ..runtime import Kernel
from ..runtime.gpu import shared_memory_limit
from .geometry import Axis, Layout

_correlate = KERNELS.kernel("correlations/correlation_tiles.cu", "correlate")
_sum_taps = KERNELS.kernel("correlations/correlation_tiles.cu", "sum_taps")
_sum_mirrored_taps = KERNELS.kernel("correlations/correlation_tiles.cu", "sum_mirrored_taps")
_sum_both_ways = KERNELS.kernel("correlations/correlation_tiles.cu", "sum_both_ways")
_weighting_backward = KERNELS.kernel("correlations/correlation_tiles.cu", "weighting_backward")

_COLUMNS, _ROW_QUADS, _QUAD_BYTES = 32, 8, 16
_PART_GAP = 4
_MAX_TAPS = 21  # A row of taps must fit in registers.


class ChannelTile(NamedTuple):
    """The constants of Correlate in correlations/correlation_channels.h, in its order, and then the kernel's."""

    tile_rows: int
    thread_rows: int
    step_channels: int
    stages: int
    resident_blocks: int


class TapTile(NamedTuple):
    """Likewise for WeightedSum in correlations/correlation_taps.h. The tile's channels make an even number of parts."""

    tile_rows: int
    tile_channels: int
    thread_channels: int
    stages: int
    resident_blocks: int


# The tile sizes, keyed by the largest number of taps along an axis that they serve.
_CHANNEL_TILES = {5: ChannelTile(4, 2, 8, 4, 1), 9: ChannelTile(8, 2, 8, 2, 1), 21: ChannelTile(2, 1, 8, 2, 1)}
_TAP_TILES = {5: TapTile(4, 32, 4, 3, 3), 9: TapTile(4, 32, 8, 3, 4), 21: TapTile(4, 64, 8, 2, 1)}
# The tile sizes for running both sums in one launch. With larger patches, each sum fills a GPU by itself.
_PAIRED_TILES = {5: (ChannelTile(4, 2, 8, 4, 2), TapTile(4, 64, 8, 2, 2))}


class LaunchConfig(NamedTuple):
    """How one of the kernels is compiled and launched."""

    defines: dict[str, int | str]
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int


class Plan(NamedTuple):
    over_channels: LaunchConfig
    over_taps: LaunchConfig
    paired: LaunchConfig | None
    last_arguments: tuple[int, int, int, float]

    def correlate(self, volume: Tensor, first: Tensor, second: Tensor) -> None:
        self._launch(_correlate, self.over_channels, (volume, first, second))

    def sum_taps(self, result: Tensor, source: Tensor, volume: Tensor, mirrored: bool) -> None:
        self._launch(_sum_mirrored_taps if mirrored else _sum_taps, self.over_taps, (result, source, volume))

    def sum_both_ways(self, results: Sequence[Tensor], sources: Sequence[Tensor], volume: Tensor) -> None:
        """The straight sum of the first source, and the mirrored sum of the second."""
        across, down, batch = self.over_taps.grid
        blocks = self.over_taps._replace(grid=(2 * across, down, batch))
        self._launch(_sum_both_ways, blocks, (results[0], sources[0], volume), (results[1], sources[1], volume))

    def weighting_backward(self, gradients: Sequence[Tensor], grad: Tensor, source: Tensor, volume: Tensor) -> None:
        """The gradients of a straight sum's source and volume, in one launch."""
        assert self.paired
        self._launch(_weighting_backward, self.paired, (gradients[1], grad, source), (gradients[0], grad, volume))

    def _launch(self, kernel: Kernel, blocks: LaunchConfig, *sums: tuple[Tensor, Tensor, Tensor]) -> None:
        defines, grid, block, shared_bytes = blocks
        arguments = [argument for tensors in sums for argument in (*tensors, *self.last_arguments)]
        kernel.launch_blocks(sums[0][0], grid, block, *arguments, defines=defines, shared_bytes=shared_bytes)


def _defines(layout: Layout, name: str, tile: ChannelTile | TapTile) -> dict[str, int | str]:
    down, across, _, taps_last = layout
    patch = {"TAPS_Y": down.taps, "TAPS_X": across.taps, "CENTRE_Y": down.centre, "CENTRE_X": across.centre}
    *constants, resident_blocks = tile
    tuning: dict[str, int | str] = {name: ",".join(map(str, constants)), "RESIDENT_BLOCKS": resident_blocks}
    return {**patch, "TAPS_LAST": int(taps_last), **tuning}


def _row_quads(across: Axis) -> int:
    """The quads (groups of four pixels) in one row of a tile, with its margins: Reach::TILE_QUADS in the kernels."""
    return _ROW_QUADS + sum(-(-reach // 4) for reach in across.reach())


def _over_channels(layout: Layout, shape: Sequence[int], tile: ChannelTile) -> LaunchConfig:
    (down, across, _, taps_last), (batch, _, height, width) = layout, shape
    rows, thread_rows, channels, stages, _ = tile
    part_threads = _ROW_QUADS * rows // thread_rows
    stage_quads = channels * (_ROW_QUADS * rows + _row_quads(across) * (rows + down.taps - 1))
    return LaunchConfig(
        _defines(layout, "CHANNEL_TILE", tile),
        (-(-width // _COLUMNS), -(-height // rows), batch),
        (part_threads * (down.taps + thread_rows - 1), 1, 1),
        max(stages * stage_quads * _QUAD_BYTES, taps_last * part_threads * down.taps * across.taps * 4),
    )


def _over_taps(layout: Layout, shape: Sequence[int], tile: TapTile) -> LaunchConfig:
    across, (batch, depth, height, width) = layout.across, shape
    rows, channels, thread_channels, stages, _ = tile
    parts = channels // thread_channels
    ring_quads = (rows + stages - 1) * (channels * _row_quads(across) + _PART_GAP * parts)
    quads = ring_quads + stages * across.taps * _ROW_QUADS * rows
    return LaunchConfig(
        _defines(layout, "TAP_TILE", tile),
        (-(-width // _COLUMNS) * -(-depth // channels), -(-height // rows), batch),
        (_ROW_QUADS * rows * parts, 1, 1),
        quads * _QUAD_BYTES,
    )


def _paired(layout: Layout, shape: Sequence[int], channel_tile: ChannelTile, tap_tile: TapTile) -> LaunchConfig:
    channels, taps = _over_channels(layout, shape, channel_tile), _over_taps(layout, shape, tap_tile)
    grid = (channels.grid[0] + taps.grid[0], *taps.grid[1:])
    return LaunchConfig(
        channels.defines | taps.defines, grid, taps.block, max(channels.shared_bytes, taps.shared_bytes)
    )


def launch_configs(layout: Layout, shape: Sequence[int]) -> tuple[LaunchConfig, LaunchConfig, LaunchConfig | None]:
    """The launch configurations for the sum over channels, the sum over taps, and both together if that pays."""
    size = next(size for size in _TAP_TILES if max(layout.down.taps, layout.across.taps) <= size)
    paired = _paired(layout, shape, *_PAIRED_TILES[size]) if size in _PAIRED_TILES else None
    return _over_channels(layout, shape, _CHANNEL_TILES[size]), _over_taps(layout, shape, _TAP_TILES[size]), paired


@functools.lru_cache(maxsize=256)
def _plan(layout: Layout, shape: torch.Size, device_index: int) -> Plan | None:
    down, across, scale, _ = layout
    _, channels, height, width = shape
    if down.step != 1 or across.step != 1 or max(down.taps, across.taps) > _MAX_TAPS:
        return None
    if width % 4 or not fits_tile_grids(shape):
        return None
    launches = launch_configs(layout, shape)
    if max(blocks.shared_bytes for blocks in launches if blocks) > shared_memory_limit(device_index):
        return None
    return Plan(*launches, (channels, height, width, scale))


def plan(layout: Layout, image: Tensor, *others: Tensor) -> Plan | None:
    """How to run the tiled kernels on these contiguous tensors, or None if they do not apply."""
    if not image.is_cuda or image.dtype != torch.float32 or not are_aligned((image, *others)):
        return None
    return _plan(layout, image.shape, image.get_device())

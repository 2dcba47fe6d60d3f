"""A Block on tensor cores, by a kernel that keeps a residual pair on the chip (tiled_block.h)."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.blocks.tiles import GROUP, TILES, PairShape, Tile
from dain.models.network.common.structs import EVERYWHERE, BlockInput, Layer, Layers, Region
from dain.models.network.kernels import LIBRARY, uses_tensor_cores
from dain.models.network.layout import WARP
from dain_ops.runtime.cuda import shared_memory_limit

KERNEL = LIBRARY.kernel("blocks/tiled_block.h", "tiled_block")


def pack(weight: Tensor) -> Tensor:
    """A layer's weights in the order that the lanes load them: by output group, 16 inputs, column, row and lane."""
    outputs, inputs, side, _ = weight.shape
    weight = F.pad(weight, (0, 0, 0, 0, 0, -inputs % GROUP, 0, -outputs % GROUP))
    # A channel's number is, from its highest digit: its group, a lane of four, a pair of words, a word, and a half.
    digits = weight.reshape(len(weight) // GROUP, 4, 2, 2, 2, -1, 4, 2, 2, 2, side, side)
    return digits.permute(0, 5, 7, 11, 10, 2, 1, 4, 6, 3, 8, 9).flatten()


class TiledPair:
    """One launch. A block's first pair takes its stem along, and its last pair its head."""

    def __init__(
        self, stem: Layer | None, pair: Sequence[Layer], head: Tensor | None, region: Region = EVERYWHERE
    ) -> None:
        self._region = region
        layers = [*([] if stem is None else [stem]), *pair]
        weights = [*(layer.weight for layer in layers), *([] if head is None else [head])]
        self._weights = torch.cat([pack(weight) for weight in weights]).half()
        self._biases = torch.cat([layer.bias for layer in layers]).half()
        channels = len(pair[0].weight), weights[0].shape[1], len(weights[-1])
        stem_side = 0 if stem is None else stem.weight.shape[-1]
        self.shape = PairShape(*channels, stem_side, head is not None, region.tiles is not None)

    def __call__(self, cells: Tensor, tile: Tile, rows: int, columns: int) -> Tensor:
        batch, input_rows, input_columns, _ = cells.shape[-4:]
        result = cells.new_empty(batch, rows, columns, self.shape.outputs)
        KERNEL.launch_blocks(
            cells,
            tile.grid(batch, rows, columns),
            (WARP * tile.warps(self.shape.width), 1, 1),
            *(*BlockInput.of(cells), input_columns, input_rows, self._weights, self._biases, result, columns, rows),
            *self._region,
            defines=self.shape.defines(tile),
            shared_bytes=tile.shared_bytes(self.shape.width),
        )
        return result


def tiled_pairs(layers: Layers, region: Region) -> list[TiledPair]:
    stem, pairs, head = layers
    starts = range(0, len(pairs), 2)
    return [
        TiledPair(stem if i == 0 else None, pairs[i : i + 2], head if i == starts[-1] else None, region) for i in starts
    ]


class TiledBlock:
    reads_planes = True

    @staticmethod
    def suits(layers: Layers, dtype: torch.dtype) -> bool:
        return layers.width in TILES and len(layers.pairs) > 0 and uses_tensor_cores(layers.stem.weight.device, dtype)

    def __init__(self, layers: Layers, region: Region) -> None:
        card, width = layers.stem.weight.get_device(), layers.width
        self._tiles = [tile for tile in TILES[width] if tile.shared_bytes(width) <= shared_memory_limit(card)]
        self._multiprocessors, self._stride = (
            torch.cuda.get_device_properties(card).multi_processor_count,
            layers.stride,
        )
        self._pairs = tiled_pairs(layers, region)
        for pair, tile in itertools.product(self._pairs, self._tiles):
            KERNEL.compile_ahead(layers.stem.weight.device, torch.float16, pair.shape.defines(tile))

    def __call__(self, cells: Tensor) -> Tensor:
        batch, rows, columns = cells.shape[-4], *(-(-side // self._stride) for side in cells.shape[-3:-1])
        # A large tile wastes less at its edges. A small one ends sooner, while each can have a multiprocessor.
        small, large = self._tiles[0], self._tiles[-1]
        tile = small if math.prod(small.grid(batch, rows, columns)) <= self._multiprocessors else large
        for pair in self._pairs:
            cells = pair(cells, tile, rows, columns)
        return cells

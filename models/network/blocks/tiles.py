"""What sets one build of tiled_block.h apart from another. It imports no torch, for dain/cli/head_start.py."""

from typing import NamedTuple

GROUP = 32  # the channels that one warp computes
_STRIP = 16  # the columns that it computes
_SPOILT = 2  # of a tile's columns, and of its rows


class Tile(NamedTuple):
    strips: int
    bands: int
    rows: int  # in each band

    def warps(self, width: int) -> int:
        return self.strips * self.bands * width // GROUP

    def shared_bytes(self, width: int) -> int:
        cells = (_STRIP * self.strips + 2) * (self.bands * self.rows + 2)
        return -(-cells // _STRIP) * _STRIP * width * 2

    def grid(self, batch: int, rows: int, columns: int) -> tuple[int, int, int]:
        return -(-columns // (_STRIP * self.strips - _SPOILT)), -(-rows // (self.bands * self.rows - _SPOILT)), batch


# By width, from small to large. The first of each fits Turing's 64 KiB. From 128 channels on, cuDNN is faster.
TILES = {32: [Tile(1, 4, 4)], 64: [Tile(1, 4, 2), Tile(1, 4, 4)], 96: [Tile(1, 3, 4), Tile(2, 2, 6)]}


class PairShape(NamedTuple):
    """A residual pair, with its block's stem if it is the first, and its head if it is the last."""

    width: int
    inputs: int
    outputs: int
    stem_side: int = 0
    has_head: bool = False
    has_region: bool = False

    def defines(self, tile: Tile) -> dict[str, int]:
        return {name.upper(): int(value) for name, value in (self._asdict() | tile._asdict()).items()}


# Those of `fast`, in the order of their first launch. They are compiled before its weights can be read.
FAST_PAIRS = [
    PairShape(32, 48, 32, 1),
    PairShape(64, 32, 48, 3, has_head=True),
    PairShape(64, 48, 32, 1, has_head=True),
    PairShape(64, 168, 64, 1),
    PairShape(64, 64, 8, has_head=True),
    PairShape(32, 64, 8, 1, has_head=True),
    PairShape(96, 184, 96, 1),
    PairShape(96, 96, 128, has_head=True),
    PairShape(64, 160, 64, 1, has_region=True),
    PairShape(64, 64, 96, has_head=True, has_region=True),
    PairShape(32, 56, 32, 1, has_region=True),
    PairShape(32, 32, 32, has_head=True, has_region=True),
]

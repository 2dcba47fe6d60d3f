"""Launches scatters that bin their sources and then run as gathers (see common/bins.h).

The order of their sums varies from run to run.
"""

import torch
from torch import Tensor

from ..launching import Arguments
from ..registration import KERNELS
from ..runtime.library import Argument, Defines

NO_BINS: Arguments = (None, None, None, 0, 0, 0)

_SLOTS, _STRIP_COLUMNS, _STRIP_WARPS = 4, 29, 4
_BLOCK = (32, _STRIP_WARPS, 1)
_LEFTOVER_GRID = (512, 1, 1)


def new_bins(like: Tensor, lists: int) -> Arguments:
    """The fields of a Bins struct with nothing in it yet."""
    _, _, height, width = like.shape
    cells = lists * height * width
    counts = like.new_zeros(cells + 1, dtype=torch.int32)
    return counts, counts.new_empty(_SLOTS * cells), counts.new_empty(cells), lists, height, width


class Gather:
    """The two kernels that BINNED_KERNELS makes."""

    def __init__(self, source: str, name: str) -> None:
        self._strips = KERNELS.kernel(source, name)
        self._leftovers = KERNELS.kernel(source, f"{name}_leftovers")

    def __call__(self, like: Tensor, parts: int, *arguments: Argument, defines: Defines) -> None:
        batch, _, height, width = like.shape
        warps = -(-width // _STRIP_COLUMNS) * parts
        grid = (-(-warps // _STRIP_WARPS), -(-height // int(defines["STRIP_ROWS"])), batch)
        self._strips.launch_blocks(like, grid, _BLOCK, *arguments, defines=defines)
        self._leftovers.launch_blocks(like, _LEFTOVER_GRID, _BLOCK, *arguments, defines=defines)

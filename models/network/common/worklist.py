"""The places that have work for a kernel (worklist.h)."""

from typing import NamedTuple

import torch
from torch import Tensor

from dain.models.network.layout import WARP

_CPU_ROWS = 64


class Worklist(NamedTuple):
    """It has room for each place once, so it must be cleared before it is filled again."""

    values: Tensor  # the count, and then the items
    rows: int

    @classmethod
    def empty(cls, places: int, device: torch.device, warps: int) -> "Worklist":
        """A GPU shares it among `warps`, which must fill blocks of 8.

        More of them end a long list sooner, but cost time when it is short.
        """
        values = torch.zeros(1 + places, dtype=torch.int32, device=device)
        return cls(values, warps if values.is_cuda else _CPU_ROWS)

    @property
    def extent(self) -> tuple[int, int]:
        """For a kernel that shares it."""
        return WARP if self.values.is_cuda else 1, self.rows

    def clear(self) -> None:
        self.values[:1].zero_()

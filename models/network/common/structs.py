"""The structs that several kernels take, field for field as in their headers."""

from typing import NamedTuple

import torch
from torch import Tensor

from dain.models.network.layout import REGION_TILE, VECTOR


class Size(NamedTuple):
    width: int
    height: int

    def times(self, factor: int) -> "Size":
        return Size(factor * self.width, factor * self.height)


class FramePair(NamedTuple):
    first: Tensor  # (H,W,4)
    second: Tensor
    size: Size


class Paths(NamedTuple):
    velocities: Tensor  # (B,h,w,4)
    mask_logit: Tensor  # (B,h,w)
    size: Size

    @classmethod
    def empty(cls, size: Size, device: torch.device, batch: int = 1) -> "Paths":
        mask_logit = torch.empty(batch, size.height, size.width, dtype=torch.float32, device=device)
        return cls(mask_logit.new_empty(*mask_logit.shape, 4), mask_logit, size)


class Planes(NamedTuple):
    values: Tensor  # (B,C,H,W)
    channels: int
    size: Size


class Region(NamedTuple):
    """The cells on which a block runs."""

    tiles: Tensor | None = None  # (rows, columns) bytes, or None for all
    across: int = 0

    @classmethod
    def empty(cls, cells: Size, device: torch.device) -> "Region":
        columns, rows = (-(-side // REGION_TILE) for side in cells)
        return cls(torch.zeros(rows, columns, dtype=torch.uint8, device=device), columns)


EVERYWHERE = Region()


class BlockInput(NamedTuple):
    values: Tensor  # (B,h,w,C), or in planes, (C/8,B,h,w,8)
    cell_step: int
    vector_step: int

    @classmethod
    def of(cls, values: Tensor) -> "BlockInput":
        return cls(values, values.shape[-1], values[0].numel() if values.ndim == 5 else VECTOR)


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor


class Layers(NamedTuple):
    """A block's weights, in float32."""

    stem: Layer
    pairs: list[Layer]  # two for each pair
    head: Tensor | None

    @property
    def width(self) -> int:
        return len(self.stem.weight)

    @property
    def stride(self) -> int:
        return 1 if self.stem.weight.shape[-1] == 1 else 2


class Prediction(NamedTuple):
    """A block's output. Its head leaves the bias to the kernel that reads it."""

    values: Tensor  # (B,h,w,C)
    bias: Tensor | None


class Conditions(NamedTuple):
    tone_curves: Tensor | None
    overlay_velocities: Tensor | None  # (B,h,w,2)
    cells: Size
    doublings: int  # from the copies that the network sees to the frames at hand
    in_view_weight: float


class Synthesis(NamedTuple):
    frames: FramePair
    conditions: Conditions
    frozen: Tensor
    prediction: Prediction
    time: Tensor
    paths: Paths
    holding: bool
    region: Region = EVERYWHERE

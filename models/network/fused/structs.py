"""The structs that several kernels take, field for field as in csrc/."""

from typing import NamedTuple

import torch
from torch import Tensor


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
    favour: Tensor  # (B,h,w)
    size: Size

    @classmethod
    def empty(cls, size: Size, device: torch.device, batch: int = 1) -> "Paths":
        favour = torch.empty(batch, size.height, size.width, dtype=torch.float32, device=device)
        return cls(favour.new_empty(*favour.shape, 4), favour, size)


class Planes(NamedTuple):
    values: Tensor  # (B,C,H,W)
    channels: int
    size: Size


class Prediction(NamedTuple):
    """A block's output. Its head leaves the bias to the kernel that reads it."""

    values: Tensor  # (B,h,w,C)
    bias: Tensor | None


class Synthesis(NamedTuple):
    frames: FramePair
    frozen: Tensor
    prediction: Prediction
    time: Tensor
    paths: Paths
    holding: bool

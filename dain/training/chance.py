"""Random tensors on one device. Nothing here waits for the device, so all of it fits in a CUDA graph."""

import math

import torch
from torch import Tensor


class Chance:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, device=self.device)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device)

    def happens(self, probability: float | Tensor, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.device) < probability

    def below(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, device=self.device)

    def direction(self, *shape: int) -> Tensor:
        """Unit vectors along a new last axis."""
        angle = self.uniform(0, 2 * math.pi, *shape)
        return torch.stack([angle.cos(), angle.sin()], -1)

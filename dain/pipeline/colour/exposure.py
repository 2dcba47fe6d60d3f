"""Averages pictures in linear light for motion blur. Averaging the coded values would give bright things dim trails.

Each transfer curve is mirrored below zero, because video holds colours outside 0..1.
"""

import torch
from torch import Tensor

from dain.media.transfer_functions import curve_of


class Exposure:
    """A weighted sum of (1,3,H,W) or (1,4,H,W) pictures. What is transparent adds no light."""

    def __init__(self, transfer: int) -> None:
        self._curve = curve_of(transfer)
        self._sum: Tensor | None = None

    def add(self, rgb: Tensor, weight: float) -> None:
        colour, alpha = rgb[:, :3], rgb[:, 3:].clamp(0, 1)
        light = self._curve.to_light(colour.abs()).copysign(colour)
        if alpha.numel():
            light = torch.cat([light * alpha, alpha], dim=1)
        self._sum = light * weight if self._sum is None else self._sum.add_(light, alpha=weight)

    def picture(self) -> Tensor:
        assert self._sum is not None, "nothing was added"
        light, alpha = self._sum[:, :3], self._sum[:, 3:]
        if alpha.numel():
            light = light / alpha.clamp(min=1e-6)
        return torch.cat([self._curve.from_light(light.abs()).copysign(light), alpha], dim=1)

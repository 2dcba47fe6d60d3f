"""Between a video's values and light. Motion blur adds up light, or bright things would leave dim trails.

Each curve is mirrored below zero, because video holds colours outside 0..1.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# The constants of SMPTE ST 2084 and of ARIB STD-B67.
_PQ_M1, _PQ_M2, _PQ_C1, _PQ_C2, _PQ_C3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073
_HIGHEST_PQ = 1.5  # The curve has a pole near 2.


class Curve(NamedTuple):
    to_light: Callable[[Tensor], Tensor]
    from_light: Callable[[Tensor], Tensor]


def _pq_to_light(value: Tensor) -> Tensor:
    root = value.clamp(max=_HIGHEST_PQ) ** (1 / _PQ_M2)
    return ((root - _PQ_C1).clamp(min=0) / (_PQ_C2 - _PQ_C3 * root)) ** (1 / _PQ_M1)


def _pq_from_light(light: Tensor) -> Tensor:
    power = light**_PQ_M1
    return ((_PQ_C1 + _PQ_C2 * power) / (1 + _PQ_C3 * power)) ** _PQ_M2


_SRGB = Curve(
    lambda value: torch.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4),
    lambda light: torch.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055),
)
_HLG = Curve(
    lambda value: torch.where(value <= 0.5, value**2 / 3, (((value - _HLG_C) / _HLG_A).exp() + _HLG_B) / 12),
    lambda light: torch.where(light <= 1 / 12, (3 * light).sqrt(), _HLG_A * (12 * light - _HLG_B).log() + _HLG_C),
)
# By H.273 transfer code. All ordinary video is shown through a curve close to sRGB's.
_CURVES = {8: Curve(lambda value: value, lambda light: light), 16: Curve(_pq_to_light, _pq_from_light), 18: _HLG}


class Exposure:
    """A weighted sum of (1,3,H,W) or (1,4,H,W) pictures. What is transparent adds no light."""

    def __init__(self, transfer: int) -> None:
        self._curve = _CURVES.get(transfer, _SRGB)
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

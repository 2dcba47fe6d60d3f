"""Between a video's values and light."""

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
    white: float = 1  # The light of a white sheet of paper. HDR's is that of ITU-R BT.2408.


def _pq_to_light(value: Tensor) -> Tensor:
    root = value.clamp(max=_HIGHEST_PQ) ** (1 / _PQ_M2)
    return ((root - _PQ_C1).clamp(min=0) / (_PQ_C2 - _PQ_C3 * root)) ** (1 / _PQ_M1)


def _pq_from_light(light: Tensor) -> Tensor:
    power = light**_PQ_M1
    return ((_PQ_C1 + _PQ_C2 * power) / (1 + _PQ_C3 * power)) ** _PQ_M2


SRGB = Curve(
    lambda value: torch.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4),
    lambda light: torch.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055),
)
_HLG = Curve(
    lambda value: torch.where(value <= 0.5, value**2 / 3, (((value - _HLG_C) / _HLG_A).exp() + _HLG_B) / 12),
    lambda light: torch.where(light <= 1 / 12, (3 * light).sqrt(), _HLG_A * (12 * light - _HLG_B).log() + _HLG_C),
    white=0.265,
)
# By H.273 transfer code. All ordinary video is shown through a curve close to sRGB's.
_CURVES = {
    8: Curve(lambda value: value, lambda light: light),
    16: Curve(_pq_to_light, _pq_from_light, white=0.0203),
    18: _HLG,
}


def curve_of(transfer: int) -> Curve:
    return _CURVES.get(transfer, SRGB)

"""The tone curves over buffers of one frame size."""

import torch
from torch import Tensor

from dain.models.network.common.frames import FrameRing
from dain.models.network.layout import KNOTS, LEVELS, QUANTILES
from dain.models.network.light.plain import sampling_stride


class FusedLight:
    """`curves` is a Light of light.h."""

    def __init__(self, ring: FrameRing) -> None:
        self._ring = ring
        self._sums = ring.new_buffer(2 * 3 * LEVELS + 3, dtype=torch.int64)
        self._quantiles = ring.new_buffer(2, 3, QUANTILES)
        self.curves = ring.new_buffer(2 * 3 * KNOTS + 1)

    def find(self, slot: int, background: Tensor) -> None:
        ring, sums, quantiles, curves = self._ring, self._sums.zero_(), self._quantiles, self.curves
        stride = sampling_stride(*ring.cells)
        samples = ring.seen_pair(slot), background, ring.cells, stride
        extent = tuple(-(-side // stride) for side in ring.cells)
        ring.launch("count_levels", extent, whole_planes=True, samples=samples, sums=sums)
        ring.launch("find_quantiles", (QUANTILES, 2 * 3), sums=sums, quantiles=quantiles)
        ring.launch("fit_curves", (KNOTS, 2 * 3), quantiles=quantiles, curves=curves)
        ring.launch("sum_light_errors", extent, whole_planes=True, samples=samples, curves=curves, sums=sums)
        ring.launch("judge_curves", (1, 1), sums=sums, quantiles=quantiles, curves=curves)

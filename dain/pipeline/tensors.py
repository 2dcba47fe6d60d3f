"""Pictures that are tensors. They stay on their device, and only their thumbnails go to the host."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dain.analysis import thumbnails
from dain.pipeline.footage import Planes, has_spot

# torch has few ops for uint16, so those samples are held as int16.
SAMPLE_TYPES = {1: torch.uint8, 2: torch.int16, 4: torch.float32}


class TensorPlanes(Planes):
    """`arrays` is one contiguous (C,H,W) tensor of one of SAMPLE_TYPES."""

    arrays: Tensor  # type: ignore[assignment]

    def equals(self, other: Planes) -> bool:
        assert isinstance(other, TensorPlanes)
        return np.array_equal(self.thumbnail.yuv, other.thumbnail.yuv) and torch.equal(self.arrays, other.arrays)

    def _levels(self) -> Tensor:
        return (self.arrays.int() & 0xFFFF if self.arrays.dtype == torch.int16 else self.arrays).float()

    def _differs_in_a_spot(self, other: Planes, limit: float) -> bool:
        assert isinstance(other, TensorPlanes)
        return has_spot((self._levels() - other._levels()).abs() > limit)

    def _for_thumbnail(self) -> Sequence[np.ndarray]:
        levels = self._levels()
        width, height = size = thumbnails.thumbnail_size(*levels.shape[1:])
        across, down = thumbnails.whole_blocks(levels.shape[1:], size) or (1, 1)
        if across > 1:  # Summed and then scaled, as OpenCV does it, so that arrays and tensors get the same verdicts.
            sums = F.avg_pool2d(levels[:, : down * height, : across * width], (down, across), divisor_override=1)
            levels = sums * (1 / (across * down))
            if self.arrays.is_floating_point():  # As OpenCV would round them later. It leaves the host less to do.
                return list((levels * 255).abs_().round_().clamp_(max=255).byte().cpu().numpy())
        small = levels.cpu().numpy()
        if self.arrays.is_floating_point():
            return list(small)
        return list((np.floor(small + 0.5) if (across, down) == (2, 2) else small.round()).astype(self._layout.dtype))

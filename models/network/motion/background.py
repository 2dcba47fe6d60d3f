"""The flow of whatever surrounds each cell, with small things left out."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import upsample


@torch.no_grad()
def background_flow(states: list[Tensor]) -> Tensor:
    """(2B,2,h,w), in the finest cells. It needs only the second level, so a GPU can go on with it beside the first."""
    rows, columns = states[0].shape[-2:]
    flow = F.pad(2 * upsample(states[1][:, :2], 2)[..., :rows, :columns], (4, 4, 4, 4), mode="replicate")
    # The median of five cells that lie two apart, along the rows and then along the columns.
    flow = _median(*(flow[..., start : start + columns] for start in range(0, 10, 2)))
    return _median(*(flow[..., start : start + rows, :] for start in range(0, 10, 2)))


def _median(a: Tensor, b: Tensor, c: Tensor, d: Tensor, e: Tensor) -> Tensor:
    """Many times faster than torch.median, which ONNX also lacks."""
    middle = a.minimum(b).maximum(c.minimum(d)), a.maximum(b).minimum(c.maximum(d))
    return e.clamp(torch.minimum(*middle), torch.maximum(*middle))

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
    for axis in (3, 2):
        flow = flow.unfold(axis, 9, 1)[..., ::2].median(4).values
    return flow

"""What the references share: where pixels land, and reads and writes there. landing.h is the kernels' counterpart."""

from typing import NamedTuple

import torch
from torch import Tensor


class Landing(NamedTuple):
    """Where each pixel lands, as (B,1,H,W) tensors. One that is not valid lands on (0, 0)."""

    valid: Tensor
    x0: Tensor
    y0: Tensor
    alpha: Tensor
    beta: Tensor

    def pixel(self, down: int = 0, right: int = 0) -> Tensor:
        return flat_index(self.y0 + down, self.x0 + right)


def flat_index(y: Tensor, x: Tensor) -> Tensor:
    height, width = y.shape[2:]
    return (y.clamp(0, height - 1) * width + x.clamp(0, width - 1)).flatten(2)


def gather(image: Tensor, index: Tensor) -> Tensor:
    return image.flatten(2).gather(2, index.expand(-1, image.shape[1], -1)).view(image.shape)


def scatter(sums: Tensor, index: Tensor, terms: Tensor) -> Tensor:
    return sums.flatten(2).scatter_add(2, index.expand(-1, sums.shape[1], -1), terms.flatten(2)).view(sums.shape)


def positions(flow: Tensor) -> tuple[Tensor, Tensor]:
    height, width = flow.shape[2:]
    columns = torch.arange(width, dtype=flow.dtype, device=flow.device)
    rows = torch.arange(height, dtype=flow.dtype, device=flow.device)
    return flow[:, :1] + columns, flow[:, 1:] + rows[:, None]


def land_where(valid: Tensor, x: Tensor, y: Tensor) -> Landing:
    x, y = x.where(valid, 0), y.where(valid, 0)
    x0, y0 = x.detach().floor(), y.detach().floor()
    return Landing(valid, x0.long(), y0.long(), x - x0, y - y0)


def land_inside(flow: Tensor) -> Landing:
    height, width = flow.shape[2:]
    x, y = positions(flow)
    return land_where((x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1), x, y)


def mix(landing: Landing, top_left: Tensor, top_right: Tensor, bottom_left: Tensor, bottom_right: Tensor) -> Tensor:
    alpha, beta = landing.alpha, landing.beta
    return torch.lerp(torch.lerp(top_left, top_right, alpha), torch.lerp(bottom_left, bottom_right, alpha), beta)


def zero_of(tensor: Tensor) -> Tensor:
    """A 0 through which the tensor gets a gradient of zeros, whatever it holds."""
    return tensor[:, :0].sum()


CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))

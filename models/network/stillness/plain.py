"""Keeps what does not move exactly as it is."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import norm, outside, warp
from dain.models.network.layout import ALIKE_WITHIN, EQUAL_WITHIN

_PATCH = 5


def change_between(first: Tensor, second: Tensor) -> Tensor:
    """The largest difference in any channel."""
    return norm(first - second, torch.inf)


def alikeness(first: Tensor, second: Tensor) -> Tensor:
    """1 where a pixel is the same in both, falling to 0 as it changes."""
    return ((ALIKE_WITHIN - change_between(first, second)) / (ALIKE_WITHIN - EQUAL_WITHIN)).clamp(0, 1)


def find_frozen(frame0: Tensor, frame1: Tensor) -> Tensor:
    """True in every 5x5 patch that did not change. Lone pixels are often equal by chance, as in scrolling text."""
    near_change = _dilate((change_between(frame0, frame1) > EQUAL_WITHIN).float())
    return _dilate(1 - near_change) > 0


def _dilate(mask: Tensor) -> Tensor:
    along_x = F.max_pool2d(mask, (1, _PATCH), 1, (0, _PATCH // 2))
    return F.max_pool2d(along_x, (_PATCH, 1), 1, (_PATCH // 2, 0))


def certainly_still(frozen: Tensor, flows: Tensor, trusts_edges: bool = False) -> Tensor:
    """Frozen pixels that nothing crosses. Whatever crossed one would change both ends of its path.

    `flows` lead to the first frame's ends and then to the second's. An end that is out of view says nothing. With
    `trusts_edges`, the nearest pixel in view speaks for it.
    """
    flows = flows.detach().nan_to_num()
    votes = warp(torch.cat(2 * [frozen.float() - 0.5]), (flows + 0.5).floor(), "nearest")
    if not trusts_edges:
        votes = torch.where(outside(flows) < 1, votes, 0)
    return frozen & (torch.add(*votes.chunk(2)) >= 0)


def without_faint_changes(frame: Tensor, still: Tensor, frozen: Tensor) -> Tensor:
    """Where a frozen pixel comes out almost unchanged, nothing crossed it after all, and the rest is a faint ghost."""
    return torch.lerp(frame, still, frozen.float() * (2 - change_between(frame, still) / ALIKE_WITHIN).clamp(0, 1))

"""Keeps what does not move exactly as it is."""

from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import landing_points, outside
from dain.models.network.layout import ALIKE_WITHIN, EQUAL_WITHIN

_PATCH = 5


def change_between(first: Tensor, second: Tensor) -> Tensor:
    """The largest difference in any channel."""
    return (first - second).abs().amax(1, keepdim=True)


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


def certainly_still(frozen: Tensor, flow0: Tensor, flow1: Tensor, trusts_edges: bool = False) -> Tensor:
    """Frozen pixels that nothing crosses. Whatever crossed one would change both ends of its path.

    An end that is out of view says nothing. With `trusts_edges`, the nearest pixel in view speaks for it.
    """
    seen0, seen1 = ((outside(flow.nan_to_num()) < 1) | trusts_edges for flow in (flow0, flow1))
    return frozen & ((seen0 & _nearest(frozen, flow0)) | (seen1 & _nearest(frozen, flow1)) | ~(seen0 | seen1))


def _nearest(mask: Tensor, flow: Tensor) -> Tensor:
    height, width = mask.shape[-2:]
    x, y = landing_points(flow.detach().nan_to_num())
    index = (y + 0.5).clamp(0, height - 1).long() * width + (x + 0.5).clamp(0, width - 1).long()
    return mask.flatten(1).gather(1, index.flatten(1)).view_as(mask)

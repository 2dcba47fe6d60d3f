"""Finds captions, logos and thin lines that stay put over a moving picture.

Up close, a thin still stroke looks like still ground that an object crosses between the two frames, so the network can
mistake one for the other. Their surroundings tell them apart.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.layout import EQUAL_WITHIN, SHORTEST_LINE, STANDS_OUT_FROM, TILE, WINDOW_REACH
from dain.models.network.stillness.lines import find_flickering_lines
from dain.models.network.stillness.plain import change_between

_VOTERS = [(reach * x, reach * y) for reach in (5, 10, 20) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]


@torch.no_grad()
def find_overlays(frame0: Tensor, frame1: Tensor) -> Tensor:
    """A mask, (B,1,H,W), of the still patches and lines that lie amid motion and stand out from it."""
    changed = change_between(frame0, frame1) > EQUAL_WITHIN
    pieces = [_in_unchanged(changed, *shape) for shape in ((2, 2), (1, SHORTEST_LINE), (SHORTEST_LINE, 1))]
    amid_motion = _amid_motion(changed)
    candidates = (torch.stack(pieces).any(0) & amid_motion).flatten()
    # Few pixels qualify, but a GPU would have to stop to count them.
    places = candidates.nonzero()[:, 0] if changed.is_cpu else torch.arange(len(candidates), device=changed.device)
    candidates[places] &= _stands_out(frame0, frame1, changed, places)
    return candidates.view_as(changed) | find_flickering_lines(frame0, frame1, amid_motion)


def _in_unchanged(changed: Tensor, height: int, width: int) -> Tensor:
    """Whether a pixel is part of an unchanged rectangle of this size. Lone pixels are often equal by chance."""
    whole = 1 - F.max_pool2d(changed.float(), (height, width), 1)
    return F.max_pool2d(F.pad(whole, (width - 1, width - 1, height - 1, height - 1)), (height, width), 1) > 0


def _amid_motion(changed: Tensor) -> Tensor:
    """Whether over two thirds of a wide window changed. Less does around the gaps in scrolling text."""
    height, width = changed.shape[-2:]
    balance = F.pad(3 * changed.float() - 2, (0, -width % TILE, 0, -height % TILE))
    windows = F.avg_pool2d(F.avg_pool2d(balance, TILE), 2 * WINDOW_REACH + 1, 1, WINDOW_REACH)
    return F.interpolate(windows, scale_factor=TILE)[..., :height, :width] > 0


def _stands_out(frame0: Tensor, frame1: Tensor, changed: Tensor, places: Tensor) -> Tensor:
    """Whether most changed pixels nearby differ from this one in both frames.

    A flat sky is unchanged by chance during a pan, and holding it would cut the wires that cross it. But the pixels
    around it show sky too, in at least one frame.
    """
    height, width = changed.shape[-2:]
    first, second = (frame.movedim(1, -1).flatten(0, 2) for frame in (frame0, frame1))
    x, y = places % width, places // width % height
    origin, ink, votes = places - y * width - x, first[places], torch.zeros_like(places)
    for across, down in _VOTERS:
        voter = origin + (y + down).clamp(0, height - 1) * width + (x + across).clamp(0, width - 1)
        contrast = torch.minimum(change_between(first[voter], ink), change_between(second[voter], ink))[:, 0]
        votes += changed.flatten()[voter] * (2 * (contrast > STANDS_OUT_FROM) - 1)
    return votes > 0


def hold(overlays: Tensor, result: Tensor, frame0: Tensor, frame1: Tensor, t: float | Tensor) -> Tensor:
    return torch.where(overlays, torch.lerp(frame0, frame1, t), result)

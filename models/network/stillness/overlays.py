"""Finds captions, logos and thin lines that stay put over a moving picture.

Up close, a thin still stroke looks like still ground that an object crosses between the two frames, so the network can
mistake one for the other. Their surroundings tell them apart.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import windows
from dain.models.network.layout import EQUAL_WITHIN, SHORTEST_LINE, STANDS_OUT_FROM, TILE, WINDOW_REACH
from dain.models.network.stillness.lines import find_flickering_lines
from dain.models.network.stillness.plain import change_between

_VOTING_REACHES = 5, 10, 20  # pixels, in each of eight directions


@torch.no_grad()
def find_overlays(frame0: Tensor, frame1: Tensor) -> Tensor:
    """A mask, (B,1,H,W), of the still patches and lines that lie amid motion and stand out from it."""
    frames, changed = torch.cat([frame0, frame1]), _changed(frame0, frame1)
    pieces = sum(_in_unchanged(changed, *shape) for shape in ((2, 2), (1, SHORTEST_LINE), (SHORTEST_LINE, 1)))
    amid_motion = _amid_motion(changed)
    patches = pieces * amid_motion * _votes(frames, changed).relu()
    return patches + find_flickering_lines(frames, amid_motion) > 0


def may_have_overlays(frame0: Tensor, frame1: Tensor) -> Tensor:
    """1 or 0, for a small part of the work of finding them."""
    return _amid_motion(_changed(frame0, frame1)).amax()


def _changed(frame0: Tensor, frame1: Tensor) -> Tensor:
    return (change_between(frame0, frame1) > EQUAL_WITHIN).float()


def _in_unchanged(changed: Tensor, height: int, width: int) -> Tensor:
    """1 where a pixel is part of an unchanged rectangle of this size. Lone pixels are often equal by chance."""
    whole = 1 - F.max_pool2d(changed, (height, width), 1)
    return F.max_pool2d(F.pad(whole, (width - 1, width - 1, height - 1, height - 1)), (height, width), 1)


def _amid_motion(changed: Tensor) -> Tensor:
    """1 where over two thirds of a wide window changed. Less does around the gaps in scrolling text."""
    height, width = changed.shape[-2:]
    balance = F.pad(3 * changed - 2, (0, -width % TILE, 0, -height % TILE))
    tiles = F.avg_pool2d(F.avg_pool2d(balance, 4), TILE // 4)  # One step would leave a GPU too few threads.
    around = F.avg_pool2d(tiles, 2 * WINDOW_REACH + 1, 1, WINDOW_REACH)
    return F.interpolate((around > 0).float(), scale_factor=TILE)[..., :height, :width]


def _votes(frames: Tensor, changed: Tensor) -> Tensor:
    """Positive where most changed pixels nearby differ from this one in both frames.

    A flat sky is unchanged by chance during a pan, and holding it would cut the wires that cross it. But the pixels
    around it show sky too, in at least one frame.
    """
    ink = frames.chunk(2)[0][:, :, None, :, None]
    frames, changed = (F.pad(each, 4 * [_VOTING_REACHES[-1]], mode="replicate") for each in (frames, changed))
    both = frames.chunk(2)

    def of_ring(reach: int) -> Tensor:
        """One ring at a time takes a third of the memory."""
        contrasts = torch.minimum(*(change_between(_ring(frame, reach), ink) for frame in both))
        voters = _ring(changed, reach)
        return 2 * torch.where(contrasts > STANDS_OUT_FROM, voters, 0).sum((2, 4)) - voters.sum((2, 4))

    near, middle, far = (of_ring(reach) for reach in _VOTING_REACHES)
    return near + middle + far


def _ring(padded: Tensor, reach: int) -> Tensor:
    """(B,C,3,H,3,W). The pixel itself is in the middle, but has no vote where it did not change."""
    height, width = (side - 2 * _VOTING_REACHES[-1] for side in padded.shape[2:])
    inner = slice(_VOTING_REACHES[-1] - reach, reach - _VOTING_REACHES[-1] or None)
    return windows(windows(padded[:, :, inner, inner], 3, width, reach), 2, height, reach)


def hold(overlays: Tensor, result: Tensor, frame0: Tensor, frame1: Tensor, t: float | Tensor) -> Tensor:
    return torch.where(overlays, torch.lerp(frame0, frame1, t), result)

"""Finds thin lines that stay put although a codec makes their pixels flicker, such as a game's crosshair.

No single pixel tells such a line from the moving picture, but the sums along a stretch of it do. Changes are taken in
luma, because video stores colour at half size, where the line's mixes with that of whatever passes behind it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.layout import (
    LINE_FLICKER,
    LINE_LEAST_CONTRAST,
    LINE_MARGIN,
    LINE_REACH,
    LINE_SIDE,
    LINE_SIDE_CHANGE,
)
from dain.models.network.stillness.plain import change_between

_LENGTH = 2 * LINE_REACH + 1


def find_flickering_lines(frame0: Tensor, frame1: Tensor, amid_motion: Tensor) -> Tensor:
    """A mask, (B,1,H,W), of the level and the upright ones."""
    return _level_lines(frame0, frame1, amid_motion) | _level_lines(frame0.mT, frame1.mT, amid_motion.mT).mT


def _level_lines(frame0: Tensor, frame1: Tensor, amid_motion: Tensor) -> Tensor:
    height, width = frame0.shape[-2:]
    if height <= 2 * LINE_SIDE or width < _LENGTH:
        return torch.zeros_like(amid_motion)
    above, own, below = (slice(top, height - 2 * LINE_SIDE + top) for top in (0, LINE_SIDE, 2 * LINE_SIDE))
    contrasts = [change_between(f[..., own, :], f[..., side, :]) for f in (frame0, frame1) for side in (above, below)]
    lumas = [0.299 * frame[:, :1] + 0.587 * frame[:, 1:2] + 0.114 * frame[:, 2:3] for frame in (frame0, frame1)]
    changes = _means((lumas[0] - lumas[1]).abs())
    unevenness = [_spread(luma[..., own, :]) for luma in lumas]
    flicker = torch.stack([changes[..., own, :], *unevenness]).amax(0).clamp(min=LINE_FLICKER)
    # Each of these is for the stretch around one pixel.
    tests = [
        amid_motion[..., own, LINE_REACH:-LINE_REACH],
        torch.stack(contrasts).amin(0)[..., LINE_REACH:-LINE_REACH] > LINE_LEAST_CONTRAST,
        torch.stack([_means(contrast) for contrast in contrasts]).amin(0) > LINE_MARGIN * flicker,
        torch.minimum(changes[..., above, :], changes[..., below, :]) > changes[..., own, :] + LINE_SIDE_CHANGE,
    ]
    middles = F.pad(torch.stack(tests).all(0).float(), (2 * LINE_REACH, 2 * LINE_REACH, LINE_SIDE, LINE_SIDE))
    return F.max_pool2d(middles, (1, _LENGTH), 1) > 0


def _means(values: Tensor) -> Tensor:
    return F.avg_pool2d(values, (1, _LENGTH), 1)


def _spread(values: Tensor) -> Tensor:
    """Each stretch's mean distance from its middle. Ink is even, and streaks that meet by chance fade in and out."""
    steps = values.unfold(3, _LENGTH, 1).unbind(4)
    return sum(((step - steps[LINE_REACH]).abs() for step in steps), values.new_zeros(())) / _LENGTH

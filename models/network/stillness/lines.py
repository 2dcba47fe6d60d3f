"""Finds thin lines that stay put although a codec makes their pixels flicker, such as a game's crosshair.

No single pixel tells such a line from the moving picture, but the sums along a stretch of it do. Changes are taken in
luma, because video stores colour at half size, where the line's mixes with that of whatever passes behind it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import norm, windows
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


def find_flickering_lines(frames: Tensor, amid_motion: Tensor) -> Tensor:
    """1 on the level and the upright ones, (B,1,H,W). `frames` holds the first frame's batch and then the second's."""
    upright = _level_lines(frames.transpose(2, 3).contiguous(), amid_motion.transpose(2, 3)).transpose(2, 3)
    return torch.maximum(_level_lines(frames, amid_motion), upright)


def _level_lines(frames: Tensor, amid_motion: Tensor) -> Tensor:
    if frames.shape[2] <= 2 * LINE_SIDE or frames.shape[3] < _LENGTH:
        return torch.zeros_like(amid_motion)
    above, own, below = slice(-2 * LINE_SIDE), slice(LINE_SIDE, -LINE_SIDE), slice(2 * LINE_SIDE, None)
    contrasts = change_between(frames[:, :, :-LINE_SIDE], frames[:, :, LINE_SIDE:])
    lumas = 0.299 * frames[:, :1] + 0.587 * frames[:, 1:2] + 0.114 * frames[:, 2:3]
    changes = _means(torch.sub(*lumas.chunk(2)).abs())
    flicker = torch.maximum(*_spread(lumas[:, :, own]).chunk(2)).maximum(changes[:, :, own]).clamp(min=LINE_FLICKER)
    # Each of these is for the stretch around one pixel.
    is_middle = (
        (amid_motion[:, :, own, LINE_REACH:-LINE_REACH] > 0)
        & (_least(contrasts)[..., LINE_REACH:-LINE_REACH] > LINE_LEAST_CONTRAST)
        & (_least(_means(contrasts)) > LINE_MARGIN * flicker)
        & (torch.minimum(changes[:, :, above], changes[:, :, below]) > changes[:, :, own] + LINE_SIDE_CHANGE)
    )
    middles = F.pad(is_middle.float(), (2 * LINE_REACH, 2 * LINE_REACH, LINE_SIDE, LINE_SIDE))
    return F.max_pool2d(middles, (1, _LENGTH), 1)


def _least(contrasts: Tensor) -> Tensor:
    """Of both frames, and of both sides."""
    both = torch.minimum(*contrasts.chunk(2))
    return torch.minimum(both[:, :, :-LINE_SIDE], both[:, :, LINE_SIDE:])


def _means(values: Tensor) -> Tensor:
    return F.avg_pool2d(values, (1, _LENGTH), 1)


def _spread(values: Tensor) -> Tensor:
    """Each stretch's mean distance from its middle. Ink is even, and streaks that meet by chance fade in and out."""
    middles = values[..., LINE_REACH:-LINE_REACH]
    distances = windows(values, 3, middles.shape[3], 1) - middles[:, :, :, None]
    return norm(distances, 1, 3).squeeze(3) / _LENGTH

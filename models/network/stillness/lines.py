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
    level = _upright_lines(frames.transpose(2, 3).contiguous(), amid_motion.transpose(2, 3)).transpose(2, 3)
    return torch.maximum(_upright_lines(frames, amid_motion), level)


def _upright_lines(frames: Tensor, amid_motion: Tensor) -> Tensor:
    if frames.shape[2] < _LENGTH or frames.shape[3] <= 2 * LINE_SIDE:
        return torch.zeros_like(amid_motion)
    left, own, right = slice(-2 * LINE_SIDE), slice(LINE_SIDE, -LINE_SIDE), slice(2 * LINE_SIDE, None)
    contrasts = change_between(frames[..., :-LINE_SIDE], frames[..., LINE_SIDE:])
    red, green, blue = frames[:, :3].chunk(3, 1)
    lumas = (0.299 * red).add(green, alpha=0.587).add(blue, alpha=0.114)
    changes = _means(torch.sub(*lumas.chunk(2)).abs())
    flicker = torch.maximum(*_spread(lumas[..., own]).chunk(2)).maximum(changes[..., own]).clamp(min=LINE_FLICKER)
    # Each of these is for the stretch around one pixel.
    is_middle = (
        (amid_motion[:, :, LINE_REACH:-LINE_REACH, own] > 0)
        & (_least(contrasts)[:, :, LINE_REACH:-LINE_REACH] > LINE_LEAST_CONTRAST)
        & (_least(_means(contrasts)) > LINE_MARGIN * flicker)
        & (torch.minimum(changes[..., left], changes[..., right]) > changes[..., own] + LINE_SIDE_CHANGE)
    )
    middles = F.pad(is_middle.float(), (LINE_SIDE, LINE_SIDE, 2 * LINE_REACH, 2 * LINE_REACH))
    return F.max_pool2d(middles, (_LENGTH, 1), 1)


def _least(contrasts: Tensor) -> Tensor:
    """Of both frames, and of both sides."""
    both = torch.minimum(*contrasts.chunk(2))
    return torch.minimum(both[..., :-LINE_SIDE], both[..., LINE_SIDE:])


def _means(values: Tensor) -> Tensor:
    return F.avg_pool2d(values, (_LENGTH, 1), 1)


def _spread(values: Tensor) -> Tensor:
    """Each stretch's mean distance from its middle. Ink is even, and streaks that meet by chance fade in and out."""
    middles = values[:, :, LINE_REACH:-LINE_REACH]
    return norm(windows(values, 2, middles.shape[2], 1) - middles[:, :, None], 1, 2).squeeze(2) / _LENGTH

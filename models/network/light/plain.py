"""Tone curves that bring both frames of a pair to the light at time t.

The blend takes each pixel from one frame, the other or both. If their light differs, that choice shows as blotches. So
each frame's levels are mapped towards the other's, quantile by quantile, over the points that both frames show.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import landing_points
from dain.models.network.layout import (
    CELL,
    ENOUGH_LIGHT_SAMPLES,
    FEWEST_LIGHT_SAMPLES,
    KNOTS,
    LEAST_LIGHT_GAIN,
    LEVELS,
    MOST_CONTRAST_RATIO,
    MOST_LIGHT_ERROR_LEFT,
    QUANTILES,
)


@torch.no_grad()
def find_tone_curves(first: Tensor, second: Tensor, background: Tensor) -> Tensor:
    """(B,2,3,KNOTS): what each frame's levels must gain to become the other's. It is 0 where light explains nothing."""
    ends, is_shared = _matched_colours(first, second, background[: len(first)])
    count = is_shared.sum(3, keepdim=True)
    own = _quantiles(ends, is_shared, count)
    other = own.flip(1)
    spread = (own[..., -1:] - own[..., :1]).clamp(min=1 / 255)
    ratio = spread.flip(1) / spread

    knots = torch.linspace(0, 1, KNOTS, device=first.device).expand(*own.shape[:3], -1).contiguous()
    above = torch.searchsorted(own, knots, right=True)
    low, high = (above - 1).clamp(min=0), above.clamp(max=QUANTILES - 1)
    rise, run = (each.gather(3, high) - each.gather(3, low) for each in (other, own))
    slope = torch.where(low == high, ratio, rise / run.clamp(min=1e-6))
    curves = (other.gather(3, low) + slope * (knots - own.gather(3, low))).clamp(0, 1) - knots

    before, after = (
        (is_shared * (each[:, :1] - each[:, 1:]).abs()).sum((2, 3), keepdim=True) / (3 * count).clamp(min=1)
        for each in (ends, ends + _gains(curves, ends) / 2)
    )
    # A blank frame has no levels to match, and mapping to it would only flatten the other.
    has_levels = (ratio.amax((1, 2), keepdim=True) < MOST_CONTRAST_RATIO) & (count >= FEWEST_LIGHT_SAMPLES)
    explains = (after < MOST_LIGHT_ERROR_LEFT * before) & (before - after > LEAST_LIGHT_GAIN)
    return torch.where(has_levels & explains, curves, 0)


def sampling_stride(rows: int, columns: int) -> int:
    """In cells."""
    return max(1, math.isqrt(rows * columns // ENOUGH_LIGHT_SAMPLES))


def _matched_colours(first: Tensor, second: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """Evenly spread pixels and their matches, (B,2,3,N), and whether both are in view and opaque, (B,1,1,N)."""
    height, width = first.shape[-2:]
    stride = sampling_stride(*flow.shape[-2:])
    landings = (axis[:, ::stride, ::stride].nan_to_num(-1) for axis in landing_points(flow))
    x, y = ((CELL * axis + CELL // 2).round().flatten(1) for axis in landings)
    places = (y.clamp(0, height - 1).long() * width + x.clamp(0, width - 1).long())[:, None]
    own = first[..., CELL // 2 :: CELL * stride, CELL // 2 :: CELL * stride].flatten(2)
    ends = torch.stack([own, second.flatten(2).take_along_dim(places, 2)], 1).nan_to_num()
    is_shared = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (ends[:, :, 3:] > 0.99).all(2).all(1)
    return ends[:, :, :3].clamp(0, 1), is_shared[:, None, None]


def _quantiles(colours: Tensor, is_shared: Tensor, count: Tensor) -> Tensor:
    """From histograms, in which each level's samples are spread evenly over its width."""
    levels = (colours * (LEVELS - 1) + 0.5).long()
    counts = colours.new_zeros(*colours.shape[:3], LEVELS).scatter_add(3, levels, is_shared.float().expand_as(colours))
    totals = counts.cumsum(3)
    ranks = (count * (torch.arange(QUANTILES, device=colours.device) + 0.5) / QUANTILES).expand(-1, 2, 3, -1)
    level = torch.searchsorted(totals, ranks.contiguous()).clamp(max=LEVELS - 1)
    return (level + 0.5 - (totals.gather(3, level) - ranks) / counts.gather(3, level).clamp(min=1)) / (LEVELS - 1)


def _gains(curves: Tensor, colours: Tensor) -> Tensor:
    """Reads (...,KNOTS) curves at (...,N) colours."""
    place = colours.nan_to_num().clamp(0, 1) * (KNOTS - 1)
    knot = place.detach().floor().clamp(max=KNOTS - 2)
    return torch.lerp(curves.gather(-1, knot.long()), curves.gather(-1, knot.long() + 1), place - knot)


def in_even_light(first: Tensor, second: Tensor, curves: Tensor | None, t: Tensor) -> tuple[Tensor, Tensor]:
    """Pictures from a pair's two frames, both in the light at time t. Alpha stays."""
    if curves is None:
        return first, second

    def relit(picture: Tensor, curve: Tensor, share: Tensor) -> Tensor:
        gains = share * _gains(curve, picture[:, :3].flatten(2)).view_as(picture[:, :3])
        return picture + F.pad(gains, (0, 0, 0, 0, 0, picture.shape[1] - 3))

    return relit(first, curves[:, 0], t), relit(second, curves[:, 1], 1 - t)

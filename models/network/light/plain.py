"""Tone curves that bring both frames of a pair to the light at time t.

The blend takes each pixel from one frame, the other or both. If their light differs, that choice shows as blotches. So
each frame's levels are mapped towards the other's, quantile by quantile, over the points that both frames show.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import axes_of, landing, sample, sampling_grid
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

    knots = torch.arange(KNOTS, device=first.device, dtype=torch.float32) / (KNOTS - 1)
    above = (own[..., None, :] <= knots[:, None]).float().sum(4)
    low, high = (above - 1).clamp(min=0).long(), above.clamp(max=QUANTILES - 1).long()
    start, other_start = own.gather(3, low), other.gather(3, low)
    rise, run = other.gather(3, high) - other_start, own.gather(3, high) - start
    slope = torch.where((above > 0) & (above < QUANTILES), rise / run.clamp(min=1e-6), ratio)
    curves = (other_start + slope * (knots - start)).clamp(0, 1) - knots

    before, after = (
        (is_shared * (each[:, :1] - each[:, 1:]).abs()).sum((2, 3), keepdim=True) / (3 * count).clamp(min=1)
        for each in (ends, ends + _read(_tables(curves / 2), ends[..., None]).squeeze(4))
    )
    # A blank frame has no levels to match, and mapping to it would only flatten the other.
    has_levels = (ratio.amax((1, 2), keepdim=True) < MOST_CONTRAST_RATIO) & (count >= FEWEST_LIGHT_SAMPLES)
    explains = (after < MOST_LIGHT_ERROR_LEFT * before) & (before - after > LEAST_LIGHT_GAIN)
    return torch.where(has_levels & explains, curves, 0)


def sampling_stride(rows: int, columns: int) -> int:
    """In cells."""
    squares = rows * columns // ENOUGH_LIGHT_SAMPLES
    if isinstance(squares, Tensor):  # A trace records this.
        return squares.float().sqrt().long().clamp(min=1)
    return max(1, math.isqrt(squares))


def _matched_colours(first: Tensor, second: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """Evenly spread pixels and their matches, (B,2,3,N), and 1 where both are in view and opaque, (B,1,1,N)."""
    stride = sampling_stride(*flow.shape[-2:])
    points = (CELL * landing(flow)[..., ::stride, ::stride].nan_to_num(-1) + CELL // 2).round()
    own = first[..., CELL // 2 :: CELL * stride, CELL // 2 :: CELL * stride]
    ends = torch.stack([own, sample(second, sampling_grid(second, points), "nearest")], 1).flatten(3).nan_to_num()
    is_shared = torch.minimum(points, axes_of(second).last - points).flatten(2)[:, None].amin(2, keepdim=True) >= 0
    if first.shape[1] > 3:
        is_shared = is_shared & (ends[:, :, 3:].amin(1, keepdim=True) > 0.99)
    return ends[:, :, :3].clamp(0, 1), is_shared.float()


def _quantiles(colours: Tensor, is_shared: Tensor, count: Tensor) -> Tensor:
    """From histograms, in which each level's samples are spread evenly over its width."""
    levels = (colours * (LEVELS - 1) + 0.5).long()
    counts = colours.new_zeros(*colours.shape[:3], LEVELS).scatter_add(3, levels, is_shared.expand_as(colours))
    totals = counts.cumsum(3)
    ranks = count * (torch.arange(QUANTILES, device=colours.device, dtype=torch.float32) + 0.5) / QUANTILES
    level = (totals[..., None, :] < ranks[..., None]).float().sum(4).clamp(max=LEVELS - 1)
    total, own = totals.gather(3, level.long()), counts.gather(3, level.long())
    return (level + 0.5 - (total - ranks) / own.clamp(min=1)) / (LEVELS - 1)


def _tables(curves: Tensor) -> Tensor:
    """With (...,KNOTS) curves drawn out to -1, colours can serve as a sampling grid just as they are."""
    return F.pad(curves.reshape(-1, 1, 1, KNOTS), (KNOTS - 1, 0, 0, 0), mode="replicate")


def _read(tables: Tensor, colours: Tensor) -> Tensor:
    """At (...,H,W) colours. A table has one row, so the grid's y makes no difference."""
    grid = colours.reshape(-1, *colours.shape[-2:], 1).expand(-1, -1, -1, 2)
    return sample(tables, grid, align_corners=True).reshape_as(colours)


def gains_at(curves: Tensor, t: Tensor, channels: int) -> Tensor:
    """What the first frame's batch and then the second's must gain to have the light at time t. Alpha stays."""
    return _tables(F.pad(torch.cat([t * curves[:, :1], (1 - t) * curves[:, 1:]]), (0, 0, 0, channels - 3)))


def in_even_light(pictures: Tensor, gains: Tensor) -> Tensor:
    return pictures + _read(gains, pictures)

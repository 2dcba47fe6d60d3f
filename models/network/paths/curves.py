"""Bends a pair's straight paths, so that they also pass through the frames before and after it.

At each end of a path, the flow onward plus the flow back is the acceleration. The cubic through all four frames lies
-t (1 - t) k off the straight path, where the curvature k is a weighted mean of half of each acceleration.
"""

import torch
from torch import Tensor

from dain.models.layers import length, outside, smooth, warp
from dain.models.network.layout import (
    CELL,
    DOUBT,
    LARGEST_BEND,
    ONE_SIDED_GAIN,
    TRUSTED_MISS,
    TRUSTED_SHARE,
)
from dain.models.network.motion.plain import PairMotion
from dain.models.network.paths.plain import flows


def find_curvature(motion: PairMotion, paths: Tensor, t: Tensor) -> Tensor:
    """k for each of the straight `paths` at time t, (B,2,h,w), in pixels."""
    before, after = motion.before, motion.after
    onward, back = motion.states[0][:, :2].chunk(2)
    to_first, to_second = (flows(paths, t) / CELL).chunk(2)
    squared_speed = ((paths[:, 0:2] + paths[:, 2:4]) / 2).square().sum(1, keepdim=True)
    ends = []
    if before is not None:
        arriving, leaving = before.state[:, :2].chunk(2)
        ends.append(_half_acceleration(to_first, (onward, back), (leaving, arriving), before.interval, squared_speed))
    if after is not None:
        leaving, arriving = after.state[:, :2].chunk(2)
        ends.append(_half_acceleration(to_second, (back, onward), (leaving, arriving), after.interval, squared_speed))
    if before is not None and after is not None:
        curvature = torch.lerp(ends[0], ends[1], (t + before.interval) / (1 + before.interval + after.interval))
    else:
        curvature = ONE_SIDED_GAIN * ends[0]
    # What does not move within the pair stays put, however its neighbours move. So a held drawing never wobbles.
    limit = LARGEST_BEND**2 * squared_speed / (curvature.square().sum(1, keepdim=True) + 1e-6)
    return curvature * limit.clamp(max=1).sqrt()


def _half_acceleration(
    to_end: Tensor,
    inward: tuple[Tensor, Tensor],
    outward: tuple[Tensor, Tensor],
    interval: float | Tensor,
    squared_speed: Tensor,
) -> Tensor:
    """At one end of each path. `inward` and `outward` are that frame's flows, each with the flow that returns."""
    both = _follow(*(torch.cat(pair) for pair in ((to_end, to_end), *zip(inward, outward, strict=True))))
    (inner, outer), (inner_miss, outer_miss) = (each.chunk(2) for each in both)
    half_acceleration = CELL * (inner + outer / interval) / (1 + interval)
    miss = CELL * (inner_miss + outer_miss / interval)
    trust = 1 / (1 + miss.square() / (TRUSTED_MISS**2 + TRUSTED_SHARE**2 * squared_speed))
    weighted, weight = smooth(trust * half_acceleration), smooth(trust)
    return weighted * ((1 + DOUBT) / (weight + DOUBT))


def _follow(to_end: Tensor, there: Tensor, back: Tensor) -> tuple[Tensor, Tensor]:
    """The flow at a path's end, and by how many cells it fails its round trip."""
    flow = warp(there, to_end)
    onward = to_end + flow
    return flow, length(flow + warp(back, onward)) + outside(onward)

"""The flow projections in plain PyTorch, on checked float32 or float64 tensors. The kernels must match this."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..common.sampling import (
    CORNERS,
    flat_index,
    gather,
    land_inside,
    positions,
    scatter,
    zero_of,
)


def _donors(found: Tensor) -> Iterator[tuple[Tensor, Tensor, int]]:
    """For left, right, up and down: whether a found pixel lies that way, the nearest one's position, and the axis."""
    for axis in (3, 2):
        length = found.shape[axis]
        positions = torch.arange(length, device=found.device).view([length] + [1] * (3 - axis))
        before = positions.where(found, -1).cummax(axis).values
        after = positions.where(found, length).flip(axis).cummin(axis).values.flip(axis)
        yield before >= 0, before.clamp(min=0), axis
        yield after < length, after.clamp(max=length - 1), axis


def _fill_holes(flow: Tensor, found: Tensor) -> Tensor:
    total, count = torch.zeros_like(flow), torch.zeros_like(found, dtype=flow.dtype)
    for exists, position, axis in _donors(found):
        total = total + flow.gather(axis, position.expand_as(flow)).where(exists, 0)
        count = count + exists
    return flow.where(found, total / count.clamp(min=1))


def depth_flow_projection(flow: Tensor, weight: Tensor, fill_holes: bool) -> Tensor:
    landing = land_inside(flow)
    weight = weight.where(landing.valid, 0)
    terms = torch.cat([-weight * flow.where(landing.valid, 0), weight], dim=1)
    sums = terms.new_zeros(terms.shape)
    for corner in CORNERS:
        sums = scatter(sums, landing.pixel(*corner), terms)
    moved, totals = sums.split([2, 1], dim=1)
    found = totals > 0
    result = (moved / totals.where(found, 1)).where(found, 0)
    return _fill_holes(result, found) if fill_holes else result


def flow_projection(flow: Tensor, fill_holes: bool) -> Tensor:
    return depth_flow_projection(flow, torch.ones_like(flow[:, :1]), fill_holes)


def weighted_flow_projection(
    flow: Tensor, image0: Tensor, image1: Tensor, threshold: float, fill_holes: bool
) -> Tensor:
    height, width = flow.shape[2:]
    x, y = positions(2 * flow.detach().nan_to_num())
    index = flat_index(y.clamp(0, height - 1).long(), x.clamp(0, width - 1).long())
    error = (image0 - gather(image1, index)).abs().mean(1, keepdim=True) + 1e-8
    return depth_flow_projection(flow, (error <= threshold).to(flow.dtype), fill_holes)


def min_depth_flow_projection(flow: Tensor, weight: Tensor, fill_holes: bool) -> Tensor:
    landing = land_inside(flow.detach())
    targets = landing.pixel()
    count = targets.shape[2]
    bids = weight.detach().where(landing.valid & (weight > 0), 0).flatten(2)
    best = torch.zeros_like(bids).scatter_reduce(2, targets, bids, "amax")
    sources = torch.arange(count, device=flow.device).where((bids > 0) & (bids == best.gather(2, targets)), count)
    winners = torch.full_like(targets, count).scatter_reduce(2, targets, sources, "amin")
    found = (winners < count).view(weight.shape)
    result = (zero_of(weight) - gather(flow, winners.clamp(max=count - 1))).where(found, 0)
    return _fill_holes(result, found) if fill_holes else result

"""The warps, projections, splat and separable convolutions in plain PyTorch: the specification of their kernels.

These take checked float32 or float64 tensors on any device. They loop over filter taps at most.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor


class _Landing(NamedTuple):
    """Where each pixel lands, as (B,1,H,W) tensors. One that is not valid lands on (0, 0)."""

    valid: Tensor
    x0: Tensor
    y0: Tensor
    alpha: Tensor
    beta: Tensor

    def pixel(self, down: int = 0, right: int = 0) -> Tensor:
        return _flat_index(self.y0 + down, self.x0 + right)


def _flat_index(y: Tensor, x: Tensor) -> Tensor:
    height, width = y.shape[2:]
    return (y.clamp(0, height - 1) * width + x.clamp(0, width - 1)).flatten(2)


def _gather(image: Tensor, index: Tensor) -> Tensor:
    return image.flatten(2).gather(2, index.expand(-1, image.shape[1], -1)).view(image.shape)


def _scatter(sums: Tensor, index: Tensor, terms: Tensor) -> Tensor:
    return sums.flatten(2).scatter_add(2, index.expand(-1, sums.shape[1], -1), terms.flatten(2)).view(sums.shape)


def _positions(flow: Tensor) -> tuple[Tensor, Tensor]:
    height, width = flow.shape[2:]
    columns = torch.arange(width, dtype=flow.dtype, device=flow.device)
    rows = torch.arange(height, dtype=flow.dtype, device=flow.device)
    return flow[:, :1] + columns, flow[:, 1:] + rows[:, None]


def _land_where(valid: Tensor, x: Tensor, y: Tensor) -> _Landing:
    x, y = x.where(valid, 0), y.where(valid, 0)
    x0, y0 = x.detach().floor(), y.detach().floor()
    return _Landing(valid, x0.long(), y0.long(), x - x0, y - y0)


def _land_inside(flow: Tensor) -> _Landing:
    height, width = flow.shape[2:]
    x, y = _positions(flow)
    return _land_where((x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1), x, y)


def _mix(landing: _Landing, top_left: Tensor, top_right: Tensor, bottom_left: Tensor, bottom_right: Tensor) -> Tensor:
    alpha, beta = landing.alpha, landing.beta
    return torch.lerp(torch.lerp(top_left, top_right, alpha), torch.lerp(bottom_left, bottom_right, alpha), beta)


def _zero_of(tensor: Tensor) -> Tensor:
    """A 0 through which the tensor gets a gradient of zeros, whatever it holds."""
    return tensor[:, :0].sum()


_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def interpolation(image: Tensor, flow: Tensor) -> Tensor:
    height, width = flow.shape[2:]
    x, y = _positions(flow)
    landing = _land_where((x >= 0) & (x < width) & (y >= 0) & (y < height), x, y)
    return _mix(landing, *[_gather(image, landing.pixel(*corner)) for corner in _CORNERS]).where(landing.valid, 0)


def filter_interpolation(image: Tensor, flow: Tensor, filter: Tensor, size: int) -> Tensor:
    height, width = flow.shape[2:]
    landing = _land_inside(flow)
    valid = landing.valid & (flow[:, :1].abs() < width / 2) & (flow[:, 1:].abs() < height / 2)
    half = size // 2
    quadrants = [image.new_zeros(())] * 4
    for tap, weights in enumerate(filter.split(1, dim=1)):
        j, i = tap // size, tap % size
        quadrant = 2 * int(j >= half) + int(i >= half)
        values = _gather(image, landing.pixel(j + 1 - half, i + 1 - half))
        quadrants[quadrant] = torch.addcmul(quadrants[quadrant], values, weights)
    return _mix(landing, *quadrants).where(valid, image)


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
    landing = _land_inside(flow)
    weight = weight.where(landing.valid, 0)
    terms = torch.cat([-weight * flow.where(landing.valid, 0), weight], dim=1)
    sums = terms.new_zeros(terms.shape)
    for corner in _CORNERS:
        sums = _scatter(sums, landing.pixel(*corner), terms)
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
    x, y = _positions(2 * flow.detach().nan_to_num())
    index = _flat_index(y.clamp(0, height - 1).long(), x.clamp(0, width - 1).long())
    error = (image0 - _gather(image1, index)).abs().mean(1, keepdim=True) + 1e-8
    return depth_flow_projection(flow, (error <= threshold).to(flow.dtype), fill_holes)


def min_depth_flow_projection(flow: Tensor, weight: Tensor, fill_holes: bool) -> Tensor:
    landing = _land_inside(flow.detach())
    targets = landing.pixel()
    count = targets.shape[2]
    bids = weight.detach().where(landing.valid & (weight > 0), 0).flatten(2)
    best = torch.zeros_like(bids).scatter_reduce(2, targets, bids, "amax")
    sources = torch.arange(count, device=flow.device).where((bids > 0) & (bids == best.gather(2, targets)), count)
    winners = torch.full_like(targets, count).scatter_reduce(2, targets, sources, "amin")
    found = (winners < count).view(weight.shape)
    result = (_zero_of(weight) - _gather(flow, winners.clamp(max=count - 1))).where(found, 0)
    return _fill_holes(result, found) if fill_holes else result


def _confidence(own: Tensor, other: Tensor, flow: Tensor, lambda_e: float, clamp: bool) -> Tensor:
    height, width = flow.shape[2:]
    landing, still = _land_inside(flow), _land_inside(torch.zeros_like(flow))
    # In the last column x1 = x0, so nothing depends on alpha there. Likewise in the last row.
    landing = landing._replace(
        alpha=landing.alpha.where(landing.x0 < width - 1, 0), beta=landing.beta.where(landing.y0 < height - 1, 0)
    )
    patch = {(m, n): _gather(other, landing.pixel(m, n)) for m in range(-1, 3) for n in range(-1, 3)}
    error = own.new_zeros(())
    for m in range(-1, 2):
        for n in range(-1, 2):
            matched = _mix(landing, *[patch[m + down, n + right] for down, right in _CORNERS])
            error = error + (_gather(own, still.pixel(m, n)) - matched).abs()
    root = 1 - error.mean(1, keepdim=True) / (9 * lambda_e)
    return (root.relu() if clamp else root).square().where(landing.valid, 1e-4)


def _splat(image: Tensor, confidence: Tensor, flow: Tensor, sigma_d: float, clamp: bool) -> list[Tensor]:
    landing = _land_inside(flow)
    payload = torch.cat([confidence * image, confidence, torch.ones_like(confidence)], dim=1).where(landing.valid, 0)
    sums = payload.new_zeros(payload.shape)
    for m in range(-1, 3):
        for n in range(-1, 3):
            root = 1 - ((landing.beta - m).square() + (landing.alpha - n).square()) / (2 * sigma_d * sigma_d)
            sums = _scatter(sums, landing.pixel(m, n), payload * (root.relu() if clamp else root).square())
    return list(sums.split([image.shape[1], 1, 1], dim=1))


def adaptive_weight_interpolation(
    image1: Tensor,
    image2: Tensor,
    flow12: Tensor,
    flow21: Tensor,
    t: float,
    clamp: bool,
    training: bool,
    epsilon: float,
    lambda_e: float,
    sigma_d: float,
) -> Tensor:
    colours = total = image1.new_zeros(())
    for own, other, flow, time in ((image1, image2, flow12, t), (image2, image1, flow21, 1 - t)):
        p, q, r = _splat(own, _confidence(own, other, flow, lambda_e, clamp), time * flow, sigma_d, clamp)
        omega = 2 * (1 - time) * q / (r + epsilon)
        colours, total = colours + p / (q + epsilon) * omega, total + omega
    result = colours / (total + epsilon)
    return result if training else result.masked_fill(total <= 10 * epsilon, 0)


def separable_conv(image: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    _, size, height, _ = vertical.shape
    result = image.new_zeros(())
    for j, weights in enumerate(vertical.split(1, dim=1)):
        windows = image[:, :, j : j + height].unfold(3, size, 1).movedim(4, 2)
        result = torch.addcmul(result, (windows * horizontal[:, None]).sum(2), weights)
    return result


def separable_conv_flow(image: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    size = vertical.shape[1]
    offsets = torch.arange(size, dtype=vertical.dtype, device=vertical.device)[:, None, None] - (size - 1) / 2
    totals = torch.stack([horizontal.sum(1), vertical.sum(1)], dim=1)
    moments = torch.stack([(horizontal * offsets).sum(1), (vertical * offsets).sum(1)], dim=1)
    return (moments / totals.where(totals != 0, 1)).where(totals != 0, -2000) + _zero_of(image)

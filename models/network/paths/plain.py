"""The straight paths through the cells of the frame at time t.

A tensor of paths has five channels: the velocity in pixels per frame that leads back to the first frame, the one
that leads on to the second, and the blend mask's logit, which favours the second frame. Flows are these velocities
times the time to each frame, so t = 0 and t = 1 return the inputs whatever the network predicts.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

import dain_ops
from dain.models.layers import axes_of, landing, outside, slopes, split_cells, squash, warp, windows, with_border
from dain.models.network.kernels import may_launch
from dain.models.network.layout import CELL, REFINEMENT_CHANNELS
from dain.models.network.motion.plain import as_shown, inverse_depth

_SHORTEST_TIME = 1e-3


def flows(paths: Tensor, t: Tensor) -> Tensor:
    """The flows in pixels from time t. The batch holds those to the first frame, and then those to the second."""
    return torch.cat([-t * paths[:, 0:2], (1 - t) * paths[:, 2:4]])


def second_frame_share(mask_logit: Tensor, t: Tensor) -> Tensor:
    weight = t * mask_logit.clamp(-15, 15).exp()
    return weight / (1 - t + weight)


def project(state: Tensor, t: Tensor, depth_power: int = 1) -> tuple[Tensor, Tensor]:
    """Carries both frames' motion to time t, where nearer things cover farther ones. Returns paths and holes."""
    times = torch.cat([t, 1 - t]).clamp(min=_SHORTEST_TIME)
    # The op spreads each source over 2x2 targets. At twice the size, moved back half a step, those are exactly one
    # cell: every second target then holds the sources that land in its cell, with no shift and no blur.
    halves = F.interpolate(state[:, :3], scale_factor=2)
    back = _projected_cells(2 * times * halves[:, :2] - 0.5, inverse_depth(halves, depth_power))
    hole0, hole1 = (size == 0 for size in back.abs().amax(1, keepdim=True).chunk(2))
    forward, backward = ((0.5 - back) * (CELL / 2 / times)).chunk(2)
    local = CELL / 2 * torch.sub(*state[:, :2].chunk(2))
    # A hole shows something that only the other frame sees.
    velocity0 = torch.where(hole0, torch.where(hole1, local, -backward), forward)
    velocity1 = torch.where(hole1, velocity0, -backward)
    paths = torch.cat([velocity0, velocity1, torch.zeros_like(velocity0[:, :1])], 1)
    return paths, torch.cat([hole0.float(), hole1.float()], 1)


def _projected_cells(flow: Tensor, weight: Tensor) -> Tensor:
    """Every second row and column of DepthFlowProjection's result."""
    if may_launch(flow):
        return dain_ops.depth_flow_projection(flow, weight)[..., ::2, ::2]
    batch, _, height, width = flow.shape
    points = landing(flow.detach())
    counts = (points.amin(1, keepdim=True) >= 0) & ((points - axes_of(flow).last).amax(1, keepdim=True) < 0)
    x, y = torch.where(counts, ((points + 1) / 2).floor(), 0).chunk(2, 1)
    cells = (y * (width // 2) + x).flatten(2).expand(-1, 3, -1).long()
    terms = torch.where(counts, torch.cat([-weight * flow, weight], 1), 0).flatten(2)
    sums = terms.new_zeros(batch, 3, height * width // 4).scatter_add(2, cells, terms)
    moved, totals = sums.reshape(batch, 3, height // 2, width // 2).split([2, 1], 1)
    return moved / torch.where(totals > 0, totals, 1)


def bend(paths: Tensor, curvature: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Moves each path by -t (1 - t) `curvature` pixels. Returns the paths at their new cells, straight and bent."""
    straight = warp(paths, (t * (1 - t) / CELL * curvature).round())
    return straight, straight + torch.cat([(t - 1) * curvature, t * curvature, torch.zeros_like(paths[:, :1])], 1)


def blend_inputs(paths: Tensor, t: Tensor, cell: int) -> Tensor:
    """The blend mask's logit, the time, and whether each end of a path lies outside its frame."""
    mask_logit = paths[:, 4:5] / 2
    lost = outside(flows(paths.detach(), t) / cell).chunk(2)
    return torch.cat([mask_logit, (2 * t - 1).expand_as(mask_logit), *lost], 1)


def path_inputs(paths: Tensor, t: Tensor, cell: int) -> Tensor:
    """What a refinement needs to know of the paths. Differences matter more than speed itself."""
    velocity0, velocity1, _ = paths.detach().split([2, 2, 1], 1)
    velocity = (velocity0 + velocity1) / 2
    motion = squash(torch.cat([as_shown(velocity, 1), slopes(velocity), velocity0 - velocity1], 1)) / 2
    return torch.cat([blend_inputs(paths, t, cell), motion[:, :2] / 2, motion[:, 2:]], 1)


def refine(paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
    """Doubles the paths' resolution. Returns them and the prediction's remaining channels, for the next block.

    Each new cell is a weighted mean of its coarse neighbours, so an edge stays sharp at any speed.
    """
    batch, _, rows, columns = paths.shape
    quarters = prediction.reshape(batch, 4, -1, rows, columns)
    logits, shared, apart, mask_logit = quarters[:, :, :REFINEMENT_CHANNELS].float().split([9, 2, 2, 1], 2)
    neighbours = windows(windows(with_border(paths), 3, columns, 1), 2, rows, 1)
    neighbours = neighbours.transpose(3, 4).reshape(batch, 1, -1, 9, rows, columns)
    mean = (neighbours * logits.softmax(2)[:, :, None]).sum(3)
    fine = mean + torch.cat([step * (shared + apart / 2), step * (shared - apart / 2), mask_logit], 2)
    return split_cells(fine.flatten(1, 2)), split_cells(quarters[:, :, REFINEMENT_CHANNELS:].flatten(1, 2))


def bilinear_logits() -> Tensor:
    """Neighbour logits, (4,9), with which `refine` starts out close to bilinear upsampling."""
    axis = torch.tensor([[0.25, 0.72, 0.03], [0.03, 0.72, 0.25]]).log()
    return (axis[:, None, :, None] + axis[None, :, None, :]).reshape(4, 9)

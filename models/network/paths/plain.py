"""The straight paths through the cells of the frame at time t.

A tensor of paths has five channels: the velocity in pixels per frame that leads back to the first frame, the one
that leads on to the second, and the blend mask's logit, which favours the second frame. Flows are these velocities
times the time to each frame, so t = 0 and t = 1 return the inputs whatever the network predicts.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

import dain_ops
from dain.models.layers import outside, slopes, split_cells, squash, warp
from dain.models.network.layout import CELL, REFINEMENT_CHANNELS
from dain.models.network.motion.plain import as_shown, inverse_depth

_SHORTEST_TIME = 1e-3


def flows(paths: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """The flows in pixels from time t to the first frame and to the second."""
    return -t * paths[:, 0:2], (1 - t) * paths[:, 2:4]


def second_frame_share(paths: Tensor, t: Tensor) -> Tensor:
    weight = t * paths[:, 4:5].clamp(-15, 15).exp()
    return weight / (1 - t + weight)


def project(state: Tensor, t: Tensor, depth_power: int = 1) -> tuple[Tensor, Tensor]:
    """Carries both frames' motion to time t, where nearer things cover farther ones. Returns paths and holes."""
    times = torch.cat([t, 1 - t]).clamp(min=_SHORTEST_TIME)
    # The op spreads each source over 2x2 targets. At twice the size, moved back half a step, those are exactly one
    # cell: every second target then holds the sources that land in its cell, with no shift and no blur.
    halves = F.interpolate(state[:, :3], scale_factor=2)
    back = dain_ops.depth_flow_projection(2 * times * halves[:, :2] - 0.5, inverse_depth(halves, depth_power))[
        ..., ::2, ::2
    ]
    holes = (back == 0).all(1, keepdim=True)
    hole0, hole1 = holes.chunk(2)
    forward, backward = ((0.5 - back) * (CELL / 2 / times)).chunk(2)
    local = CELL / 2 * torch.sub(*state[:, :2].chunk(2))
    # A hole shows something that only the other frame sees.
    velocity0 = torch.where(hole0, torch.where(hole1, local, -backward), forward)
    velocity1 = torch.where(hole1, velocity0, -backward)
    paths = torch.cat([velocity0, velocity1, torch.zeros_like(velocity0[:, :1])], 1)
    return paths, torch.cat([hole0, hole1], 1).float()


def bend(paths: Tensor, curvature: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Moves each path by -t (1 - t) `curvature` pixels. Returns the paths at their new cells, straight and bent."""
    straight = warp(paths, (t * (1 - t) / CELL * curvature).round())
    return straight, straight + torch.cat([(t - 1) * curvature, t * curvature, torch.zeros_like(paths[:, :1])], 1)


def blend_inputs(paths: Tensor, t: Tensor, cell: int) -> Tensor:
    """The blend mask's logit, the time, and whether each end of a path lies outside its frame."""
    mask_logit = paths[:, 4:5] / 2
    lost = [outside(flow / cell) for flow in flows(paths.detach(), t)]
    return torch.cat([mask_logit, (2 * t - 1).expand_as(mask_logit), *lost], 1)


def path_inputs(paths: Tensor, t: Tensor, cell: int) -> Tensor:
    """What a refinement needs to know of the paths. Differences matter more than speed itself."""
    velocity0, velocity1 = paths[:, 0:2].detach(), paths[:, 2:4].detach()
    velocity = (velocity0 + velocity1) / 2
    motion = [squash(as_shown(velocity, 1)) / 4, squash(slopes(velocity)) / 2, squash(velocity0 - velocity1) / 2]
    return torch.cat([blend_inputs(paths, t, cell), *motion], 1)


def refine(paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
    """Doubles the paths' resolution. Returns them and the prediction's remaining channels, for the next block.

    Each new cell is a weighted mean of its coarse neighbours, so an edge stays sharp at any speed.
    """
    prediction = split_cells(prediction)
    rows, columns = paths.shape[-2:]
    weights = prediction[:, :9].float().softmax(1)
    padded = F.pad(paths, (1, 1, 1, 1), mode="replicate")
    neighbours = torch.stack([padded[..., y : y + rows, x : x + columns] for y in range(3) for x in range(3)], 1)
    mean = (weights.view(-1, 9, 1, rows, 2, columns, 2) * neighbours[..., None, :, None]).sum(1)
    shared, apart, mask_logit = prediction[:, 9:REFINEMENT_CHANNELS].float().split([2, 2, 1], 1)
    correction = torch.cat([step * (shared + apart / 2), step * (shared - apart / 2), mask_logit], 1)
    return mean.flatten(4).flatten(2, 3) + correction, prediction[:, REFINEMENT_CHANNELS:]


def bilinear_logits() -> Tensor:
    """Neighbour logits, (4,9), with which `refine` starts out close to bilinear upsampling."""
    axis = torch.tensor([[0.25, 0.72, 0.03], [0.03, 0.72, 0.25]]).log()
    return (axis[:, None, :, None] + axis[None, :, None, :]).reshape(4, 9)

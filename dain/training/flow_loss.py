"""The part of the loss that compares the network's motion with the known motion of generated scenes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import outside
from dain.models.network.layout import CELL
from dain.training.recipe import LASTING_GUIDANCE

_FIELD_WEIGHT = 0.012
_LOST_OBJECT_WEIGHT = 0.048
_PATH_WEIGHT = 0.003
_NEXT_LEVEL_MENDS = 0.5  # cells


def flow_loss(fields: list[Tensor], all_paths: list[Tensor], velocities: Tensor, guidance: Tensor) -> Tensor:
    """`velocities` are those of a Batch. `fields` and `all_paths` may hold real triplets after the scenes."""
    scenes = len(velocities)
    true_flow = torch.stack([velocities[:, 0], -velocities[:, 2]])
    everywhere, lost = [], []
    for level, field in enumerate(fields):
        cell = CELL << level
        if velocities.shape[-1] % cell == 0:
            truth = _at_centres(true_flow, cell)
            error = _distance(cell * field.unflatten(0, (2, -1))[:, :scenes, :2], truth) / cell
            everywhere.append((error + 0.1).pow(0.8).mean())
            # A fast object covers few cells, and the picture's loss gives no hint of where a lost one went.
            lost.append(((error - _NEXT_LEVEL_MENDS).relu() * _standing_out(truth / cell)).mean())
    fading = _FIELD_WEIGHT * sum(everywhere) + _PATH_WEIGHT * _path_loss(all_paths, velocities[:, 1:2])
    return guidance * fading + guidance.clamp(max=LASTING_GUIDANCE) * _LOST_OBJECT_WEIGHT * sum(lost)


def _at_centres(flow: Tensor, cell: int) -> Tensor:
    """The flow at each cell's centre, because its mean would blend the two sides of an edge."""
    return flow[..., cell // 2 :: cell, cell // 2 :: cell]


def _distance(estimate: Tensor, truth: Tensor) -> Tensor:
    return ((estimate - truth).square().sum(-3) + 1e-3).sqrt()


def _standing_out(flows: Tensor) -> Tensor:
    """How far each cell moves against its surroundings, up to two cells. It is 0 for those that leave the frame."""
    flow = flows.flatten(0, 1)
    apart = (flow - F.avg_pool2d(flow, 5, 1, 2, count_include_pad=False)).norm(dim=1).clamp(max=2)
    return (apart * (1 - outside(flow)[:, 0])).unflatten(0, flows.shape[:2])


def _path_loss(all_paths: list[Tensor], truth: Tensor) -> Tensor:
    losses = []
    for paths in all_paths:
        velocities = paths[: len(truth), :4].unflatten(1, (2, 2))
        losses.append(_distance(velocities, _at_centres(truth, truth.shape[-1] // paths.shape[-1])).log1p().mean())
    return torch.stack(losses).sum()

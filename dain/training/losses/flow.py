"""The part of the loss that compares the network's motion with the known motion of generated scenes."""

from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import outside
from dain.models.network.layout import CELL
from dain.training.recipe import LASTING_GUIDANCE

_FLOW_WEIGHT = 0.012
_LOST_OBJECT_WEIGHT = 0.048
_PATH_WEIGHT = 0.003
_CROSSING_PATH_WEIGHT, _CROSSING_PICTURE_WEIGHT = 0.01, 1.0
_EDGE_WEIGHT = 3.0
_NEXT_LEVEL_MENDS = 0.5  # cells


def flow_loss(states: list[Tensor], flows: Tensor, guidance: Tensor) -> Tensor:
    """`flows` are those of a Batch. `states` may hold real triplets after the scenes."""
    scenes = flows.shape[1]
    everywhere, lost = [], []
    for level, state in enumerate(states):
        cell = CELL << level
        if flows.shape[-1] % cell == 0:
            truth = at_centres(flows, cell).flatten(0, 1)
            error = _distance(cell * state.unflatten(0, (2, -1))[:, :scenes, :2].flatten(0, 1), truth) / cell
            everywhere.append((error + 0.1).pow(0.8).mean())
            # A fast object covers few cells, and the picture's loss gives no hint of where a lost one went.
            lost.append(((error - _NEXT_LEVEL_MENDS).relu() * standing_out(truth / cell)).mean())
    fading = guidance * _FLOW_WEIGHT * sum(everywhere)
    return fading + guidance.clamp(max=LASTING_GUIDANCE) * _LOST_OBJECT_WEIGHT * sum(lost)


def path_loss(all_paths: list[Tensor], velocities: Tensor, guidance: Tensor) -> Tensor:
    """The same for the refined paths."""
    return guidance * _PATH_WEIGHT * sum(_path_error(paths, velocities).mean() for paths in all_paths)


def crossing_loss(paths: Tensor, errors: Tensor, velocities: Tensor) -> Tensor:
    """The error of the projected `paths` and of the picture, (B,1,H,W), where an object crosses other motion.

    Both frames show the ground that it covers at time t, so its depth must win there, or it vanishes.
    """
    weights = standing_out(at_centres(velocities[:, :2], CELL) / CELL)[:, None]
    picture = F.avg_pool2d(errors[: len(weights)], CELL)
    return (
        weights * (_CROSSING_PATH_WEIGHT * _path_error(paths, velocities) + _CROSSING_PICTURE_WEIGHT * picture)
    ).mean()


def edge_loss(errors: Tensor, velocities: Tensor, t: Tensor) -> Tensor:
    """The picture's error, (B,1,H,W), where only one frame has a path's end in view.

    The two warps differ there whatever the path, which tempts the blocks to correct one that is right.
    """
    t = t[: len(velocities)].view(-1, 1, 1, 1)
    is_one_sided = (outside(-t * velocities[:, :2]) - outside((1 - t) * velocities[:, 2:])).abs()
    return _EDGE_WEIGHT * (errors[: len(velocities)] * is_one_sided).mean()


def at_centres(flow: Tensor, cell: int) -> Tensor:
    """The flow at each cell's centre, because its mean would blend the two sides of an edge."""
    return flow[..., cell // 2 :: cell, cell // 2 :: cell]


def standing_out(flow: Tensor) -> Tensor:
    """How far each cell moves against its surroundings, up to two cells. It is 0 for those that leave the frame."""
    apart = (flow - F.avg_pool2d(flow, 5, 1, 2, count_include_pad=False)).norm(dim=1).clamp(max=2)
    return apart * (1 - outside(flow)[:, 0])


def _distance(estimate: Tensor, truth: Tensor) -> Tensor:
    return ((estimate - truth).square().sum(-3) + 1e-3).sqrt()


def _path_error(paths: Tensor, velocities: Tensor) -> Tensor:
    """(scenes,2,h,w): one error for each end."""
    truth = at_centres(velocities, velocities.shape[-1] // paths.shape[-1])
    return _distance(paths[: len(truth), :4].unflatten(1, (2, 2)), truth.unflatten(1, (2, 2))).log1p()

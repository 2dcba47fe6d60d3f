"""Teaches the wide search from the known motion of generated scenes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import landing_points, outside, warp
from dain.models.network.layout import CELL, SEARCH_SHARPNESS
from dain.models.network.motion.plain import PairMotion
from dain.models.network.search.plain import Choice

from .flow import at_centres, standing_out

_KEY_WEIGHT, _GATE_WEIGHT = 0.004, 0.02
_BOLDNESS = 2.0  # A missed swap loses an object, but later stages can outvote a lone wrong one.
_PLAIN_CELL_WEIGHT = 0.15  # beside up to 2 for a cell that moves against its surroundings
_MOST_TAUGHT_CELLS = 1024  # Each is compared with every cell of the other frame.
_ROUND_TRIP_WITHIN = 0.75  # cells
_UPDATE_MENDS, _HOPELESS = 1.5, 5  # errors in cells, below and above which one flow is as good as another
_EXACT = 0.1  # cells


def search_loss(motion: PairMotion, flows: Tensor) -> Tensor:
    """`flows` are those of a Batch. `motion` may hold real triplets after the scenes."""
    scenes, losses = flows.shape[1], []
    for level, choice in enumerate(motion.choices):
        cell = CELL << level
        truth = at_centres(flows, cell).flatten(0, 1) / cell
        features = motion.first.features[level]
        keys = torch.cat([frame.keys[level][:scenes] for frame in (motion.first, motion.second)]).to(features.dtype)
        choice = Choice(*(part.unflatten(0, (2, -1))[:, :scenes].flatten(0, 1) for part in choice))
        losses += [_KEY_WEIGHT * _key_loss(keys, truth), _GATE_WEIGHT * _gate_loss(choice, truth)]
        if choice.shifts.shape[1]:
            losses.append(_GATE_WEIGHT * _shift_loss(choice, truth))
    return torch.stack(losses).sum()


def _key_loss(keys: Tensor, truth: Tensor) -> Tensor:
    """The cross-entropy of the true match, for cells that both frames show."""
    half, (rows, columns) = len(keys) // 2, truth.shape[-2:]
    round_trip = truth + warp(truth.roll(half, 0), truth.round())
    seen = (round_trip.norm(dim=1) < _ROUND_TRIP_WITHIN) & (outside(truth)[:, 0] == 0)
    weights = (seen * (_PLAIN_CELL_WEIGHT + standing_out(truth))).flatten(1)
    x, y = (axis.round().long() for axis in landing_points(truth))
    targets = (y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)).flatten(1)
    cells = keys.flatten(2).mT
    others = cells.roll(half, 0)
    if rows * columns > _MOST_TAUGHT_CELLS:
        weights, chosen = weights.topk(_MOST_TAUGHT_CELLS)
        cells, targets = cells.take_along_dim(chosen[..., None], 1), targets.gather(1, chosen)
    logits = (SEARCH_SHARPNESS * cells) @ others.mT
    surprise = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none").float()
    return (surprise * weights.flatten()).mean()


def _gate_loss(choice: Choice, truth: Tensor) -> Tensor:
    """Which of the two flows is nearer the truth, weighted by how much nearer. A tie goes to the inherited one."""
    kept, swapped = (
        (flow.detach() - truth).norm(dim=1).clamp(_UPDATE_MENDS, _HOPELESS) for flow in (choice.inherited, choice.found)
    )
    # Along a plain pole, one place looks like the next. A match anywhere on it keeps the pole in the picture.
    round_trip = truth + warp(truth.roll(len(truth) // 2, 0), choice.found.detach())
    is_same_object = (round_trip.norm(dim=1) < _ROUND_TRIP_WITHIN) & (standing_out(truth) > 1)
    swapped = torch.where(is_same_object, swapped.clamp(max=_UPDATE_MENDS + 0.5), swapped)
    should_swap = (kept > swapped + 0.01).float()
    weights = ((kept - swapped).abs() + 0.03) * (1 + (_BOLDNESS - 1) * should_swap)
    return F.binary_cross_entropy_with_logits(choice.gate[:, 0], should_swap, weights)


def _shift_loss(choice: Choice, truth: Tensor) -> Tensor:
    """The same for each dominant shift. Small gains count too: nothing mends a flow that leaves the frame."""
    kept, swapped = (
        (flows.detach() - truth[:, None]).norm(dim=2).clamp(_EXACT, _HOPELESS).sqrt()
        for flows in (choice.local_flow()[:, None], choice.shifts)
    )
    should_swap = (kept > swapped + 0.01).float()
    weights = 2 * (kept - swapped).abs() + 0.03
    return F.binary_cross_entropy_with_logits(choice.shift_gates, should_swap, weights)

"""Captions and credits are a sliver of all pixels, too few for the picture's loss alone to pin them down exactly."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import merge_cells, warp
from dain.models.network.layout import CELL
from dain.models.network.motion.plain import PairMotion
from dain.models.network.search.plain import Choice
from dain.training.batches import Batch

_BROKEN_OVERLAY_WEIGHT = 30.0  # An overlay that flickers cannot be copied, so only its paths can hold it.
_FIRMNESS = 2.0  # Where changed pixels may stay too, the network is shy of holding any.
# Few samples roll, and a thin stroke that lies between pixels covers none of them fully.
_ROLLING_FIRMNESS, _NEARLY_OPAQUE = 14.0, 0.75
_FULLY_STAYING = 3.0  # A logit of 2 is enough.
# A pixel that stays fully passes no gradient from the picture, so one that should not stay needs a loss of its own.
_FULLY_MOVING, _WRONG_STAY_FROM, _WRONG_STAY_WEIGHT = -1.5, 0.15, 2.0
_SAME_VELOCITY = 0.6  # pixels a frame
_ROLL_WEIGHT, _BARE_CELL_WEIGHT = 0.08, 0.15


def overlay_loss(batch: Batch, motion: PairMotion, staying: Tensor, errors: Tensor) -> Tensor:
    """An overlay's pixels must be right. Where the network knows how it moves, they alone must stay with it."""
    known = torch.zeros_like(batch.overlay_velocity) if motion.overlay_velocity is None else motion.overlay_velocity
    known = F.interpolate(known, errors.shape[-2:])
    is_known = _is_same(known, batch.overlay_velocity)
    rolls = (batch.overlay_velocity != 0).any(1, keepdim=True)
    firmness = torch.where(rolls, _ROLLING_FIRMNESS, _FIRMNESS) * is_known * batch.lettered.clamp(min=1)
    firmness = firmness * (batch.overlays[:, 1:2] >= torch.where(rolls, _NEARLY_OPAQUE, 1))
    loose = (_FULLY_STAYING - staying).relu() * merge_cells(firmness)
    stuck = (staying - _FULLY_MOVING).relu() * merge_cells(_WRONG_STAY_WEIGHT * _must_move(batch, known))
    return (loose + stuck).mean() + _BROKEN_OVERLAY_WEIGHT * (errors * batch.lettered).mean()


def _must_move(batch: Batch, overlay_velocity: Tensor) -> Tensor:
    """The pixels that would be plainly wrong if they stayed, such as those where a fence's slats overlap."""
    t, (first, truth, last) = batch.t.view(-1, 1, 1, 1), batch.frames.unbind(1)
    held = warp(torch.where(t <= 0.5, first, last), torch.where(t <= 0.5, -t, 1 - t) * overlay_velocity)
    # Among letters, this loss would make the network shy of holding the letters themselves.
    near_ink = F.max_pool2d(F.max_pool2d(batch.overlays.amax(1, keepdim=True), CELL), 3, 1, 1)
    is_bare = F.interpolate(near_ink, scale_factor=CELL) == 0
    return is_bare & ((held - truth).abs().mean(1, keepdim=True) > _WRONG_STAY_FROM)


def roll_loss(batch: Batch, finest: Choice) -> Tensor:
    """Teaches the gate which cells hold an overlay that moves by one of the dominant shifts."""
    velocity, shifts = batch.overlay_velocity, CELL * finest.shifts.chunk(2)[0]
    rolls = torch.cat([_is_same(shift, velocity) for shift in shifts.unbind(1)], 1) & (velocity != 0).any(1, True)
    has_ink = (F.avg_pool2d(batch.overlays[:, ::2], CELL) > 0.03).transpose(0, 1).flatten(0, 1)[:, None]
    near_ink = F.max_pool2d(has_ink.float(), 5, 1, 2) > 0
    rolls = rolls.repeat(2, 1, 1, 1)
    # Beside an overlay that rolls, either answer is right. Beside one that does not, a wrong one would tear it.
    weights = torch.where(near_ink, (has_ink | ~rolls).float(), _BARE_CELL_WEIGHT)
    return _ROLL_WEIGHT * F.binary_cross_entropy_with_logits(finest.roll_gates, (rolls & has_ink).float(), weights)


def _is_same(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).norm(dim=1, keepdim=True) < _SAME_VELOCITY

"""Tells overlays from moving things that only look still.

A fence's slat can land where its neighbour was, and a ledge can slide along itself. Unlike a caption, such a thing is
also found in the other frame where the flow leads.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import norm, opposite, outside, warp, windows
from dain.models.network.layout import FOLLOWS_FLOW_WITHIN, LOOKALIKE_SAMPLES, LOOKALIKE_STEP, SLOWEST_LOOKALIKE
from dain.models.network.stillness.plain import change_between


@torch.no_grad()
def without_lookalikes(overlays: Tensor, frames: Tensor, state: Tensor, spacing: int) -> Tensor:
    """Drops each pixel whose patch moves with the flow in both frames, or in the only one that stays in view.

    `frames` holds the first frames and then the second ones. The cells of `state` lie `spacing` pixels apart in them.
    """
    flow = F.interpolate(spacing * state[:, :2], scale_factor=spacing)
    in_view = (outside(flow) <= 0).float()
    error, reach = in_view * change_between(frames, warp(opposite(frames), flow)), LOOKALIKE_SAMPLES * LOOKALIKE_STEP
    worst = F.pad(error, (reach, reach, reach, reach), mode="replicate")
    for axis in (2, 3):
        worst = windows(worst, axis, error.shape[axis], LOOKALIKE_STEP).amax(axis)
    follows = (worst < FOLLOWS_FLOW_WITHIN).float() * (norm(flow, torch.inf) > SLOWEST_LOOKALIKE).float()
    votes = in_view * (follows - 0.75)  # One frame's vote against outweighs the other's for.
    return overlays & (torch.add(*votes.chunk(2)) <= 0)

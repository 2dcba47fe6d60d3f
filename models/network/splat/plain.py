"""How `splat` renders: both frames travel forward along their flows, with no network after the motion stage."""

import torch
from torch import Tensor

import dain_ops
from dain.models.layers import warp
from dain.models.network.stillness.plain import certainly_still

_SPLAT_WIDTH = 0.66  # pixels. Wider is softer, and narrower leaves holes.
_DISTRUSTED_ERROR = 60 / 255
_LEAST_WEIGHT = 1e-16  # A pixel that gets little more than this fades to black. At the op's default, dozens do.


def splatted(frame0: Tensor, frame1: Tensor, flow0: Tensor, flow1: Tensor, t: float) -> Tensor:
    """A pixel that nothing reaches is 0."""
    return dain_ops.adaptive_weight_interpolation(
        frame0,
        frame1,
        flow0,
        flow1,
        t=t,
        clamp=True,
        sigma_d=_SPLAT_WIDTH,
        lambda_e=_DISTRUSTED_ERROR,
        threshhold=_LEAST_WEIGHT,
    )


def draft(frame0: Tensor, frame1: Tensor, flow0: Tensor, flow1: Tensor, frozen: Tensor, t: float) -> Tensor:
    """A hole takes each frame from as far back as that frame's flow at the hole would have carried it."""
    fade = torch.lerp(frame0, frame1, t)
    if t in (0, 1):
        return fade
    moved = splatted(frame0, frame1, flow0, flow1, t)
    fetched = torch.lerp(warp(frame0, -t * flow0), warp(frame1, (t - 1) * flow1), t)
    moved = torch.where((moved == 0).all(1, keepdim=True), fetched, moved)
    velocity = (flow0 - flow1) / 2
    # Nothing else would keep a still edge of the frame still: a splat has no network to hold it.
    is_still = certainly_still(frozen, torch.cat([-t * velocity, (1 - t) * velocity]), trusts_edges=True)
    return torch.where(is_still, fade, moved)

"""The stage's work for one new frame. blobs.py has its work for each pair."""

import torch
from torch import Tensor

from dain.models.network.tracking.blobs import Sides
from dain.models.network.tracking.drawing import draw_tracks
from dain.models.network.tracking.matching import Witness, match_blobs
from dain.models.network.tracking.tracks import find_tracks


def with_tracks(
    result: Tensor,
    frames: Tensor,
    seen: Tensor,
    blobs: Tensor,
    flow: Tensor,
    witnesses: list[Witness | None],
    t: Tensor,
) -> Tensor:
    """The network's frame at a (1,1,1,1) time, with the small things that it lost.

    `frames` is the pair at full size, and `seen` as the network saw it. `flow` is the network's, in both directions.
    """
    sides, times, factor = Sides(seen), torch.cat([t, 1 - t]), 2 * frames.shape[3] // seen.shape[3]
    before, after = (each or Witness(torch.zeros_like(blobs[0]), torch.zeros_like(flow[0]), 0) for each in witnesses)
    with torch.no_grad():
        tracks = find_tracks(match_blobs(blobs, (before, after)), sides, flow, times, factor)
    return draw_tracks(result, frames, sides, tracks, times, factor)

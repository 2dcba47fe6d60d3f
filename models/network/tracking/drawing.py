"""Draws each track over the network's frame: the nearer frame's blob, at its place at time t.

The network sometimes leaves a faint copy of a blob that it could not follow, lying on the background. That goes first.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import outside, visible_colour, warp
from dain.models.network.common.filters import adaptive_warp
from dain.models.network.layout import ALREADY_SHOWN, LARGEST_BLOB, SHARPENING
from dain.models.network.tracking.blobs import Blobs, Patches, difference, opacity, sample
from dain.models.network.tracking.tracks import Tracks

Pair = tuple[Tensor, Tensor]


def draw_tracks(result: Tensor, frames: Pair, thumbnails: Pair, blobs: Tensor, tracks: Tracks, t: float) -> Tensor:
    """`result` and `frames` are (1,C,H,W) and padded, at any multiple of the thumbnails' size."""
    records, nearer, cell_count = blobs.flatten(0, 2), int(t > 0.5), blobs.shape[1] * blobs.shape[2]
    indices = tracks.cells + tracks.cells.new_tensor([[0], [cell_count]])
    ends = [Blobs.of(records[each]) for each in indices]
    moves = torch.lerp(ends[0].centre, ends[1].centre, t) - t * (1 - t) * tracks.curvature - ends[nearer].centre
    is_lost = ~_is_shown(result, thumbnails[nearer], thumbnails[1 - nearer], ends[nearer], moves)
    if not is_lost.any():
        return result
    canvas = _Canvas(records, thumbnails[0].shape[-2:], result.shape[-1] // thumbnails[0].shape[-1])
    result = _without_ghosts(result, frames, canvas, indices[:, is_lost], t)
    return _with_blobs(result, frames[nearer], frames[1 - nearer], canvas, indices[nearer, is_lost], moves[is_lost])


def _is_shown(result: Tensor, own: Tensor, other: Tensor, blobs: Blobs, moves: Tensor) -> Tensor:
    """Where the network kept a blob, its picture is the better one: it also has whatever hangs on the blob."""
    places, distance, seen = Patches.around(blobs.box, own[0])
    behind, factor = sample(other[0], places + blobs.drift[:, None, None]), result.shape[-1] // own.shape[-1]
    shown = sample(visible_colour(result)[0], (places + moves[:, None, None] + 0.5) * factor - 0.5)
    cover = opacity(seen, behind, blobs.colour[:, None, None], blobs.contrast[:, None, None]) * (distance == 0)
    error, contrast = ((cover * difference(seen, each)).sum((1, 2, 3)) for each in (shown, behind))
    return error < ALREADY_SHOWN * contrast


class _Canvas:
    """Gives each pixel to one blob. `size` is the thumbnails', and a sample is `factor` pixels wide."""

    def __init__(self, records: Tensor, size: torch.Size, factor: int) -> None:
        self.records, self.factor, self._size = records, factor, size

    def owners(self, indices: Tensor, shifts: Tensor) -> Tensor:
        """(1,1,H,W): the highest index among the blobs whose shifted box, with a margin, covers a pixel. Else -1."""
        (height, width), boxes = self._size, Blobs.of(self.records[indices]).box
        low, high = (boxes[:, :2] - 1 + shifts).floor().long(), (boxes[:, 2:] + 1 + shifts).ceil().long()
        steps = torch.arange(LARGEST_BLOB + 3, device=boxes.device)
        places = low[:, None, None] + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2)
        last = torch.minimum(high, high.new_tensor([width - 1, height - 1]))[:, None, None]
        is_covered = ((places >= 0) & (places <= last)).all(3)
        x, y = places[is_covered].T
        claims = indices[:, None, None].expand_as(is_covered)[is_covered]
        owners = indices.new_full((height * width,), -1).scatter_reduce(0, y * width + x, claims, "amax")
        return owners.view(1, 1, height, width).repeat_interleave(self.factor, 2).repeat_interleave(self.factor, 3)


def _look_up(table: Tensor, owners: Tensor) -> Tensor:
    """Each pixel's owner's row, (1,K,H,W)."""
    return F.embedding(owners[:, 0].clamp(min=0), table).movedim(3, 1)


def _without_ghosts(result: Tensor, frames: Pair, canvas: _Canvas, indices: Tensor, t: float) -> Tensor:
    """Where the background would carry a blob, the other frame shows what is really there."""
    first, second = (Blobs.of(canvas.records[each]) for each in indices)
    owners = canvas.owners(indices.flatten(), torch.cat([t * first.drift, (1 - t) * second.drift]))
    blob, is_second = Blobs.of(_look_up(canvas.records, owners)), owners >= len(canvas.records) // 2
    flow = canvas.factor * blob.drift * torch.where(is_second, t, 1 - t)
    behind = torch.where(is_second, warp(frames[0], flow), warp(frames[1], flow))
    towards = blob.colour - visible_colour(behind)
    trace = ((visible_colour(result) - visible_colour(behind)) * towards).sum(1, keepdim=True)
    share = ((trace / (towards.square().sum(1, keepdim=True) + 1e-3) - 0.1) / 0.15).clamp(0, 1)
    return torch.lerp(result, behind, (owners >= 0) * share * (1 - outside(flow)))


def _with_blobs(result: Tensor, own: Tensor, other: Tensor, canvas: _Canvas, indices: Tensor, moves: Tensor) -> Tensor:
    owners = canvas.owners(indices, moves)
    blob = Blobs.of(_look_up(canvas.records, owners))
    flow = -canvas.factor * _look_up(moves.new_zeros(len(canvas.records), 2).index_copy(0, indices, moves), owners)
    seen = adaptive_warp(own, flow, flow.new_tensor(SHARPENING), flow.new_zeros(()))
    behind = warp(other, flow + canvas.factor * blob.drift)
    parts = visible_colour(seen), visible_colour(behind), blob.colour, blob.contrast + 1e-9
    return torch.lerp(result, seen, (owners >= 0) * opacity(*(part.movedim(1, 3) for part in parts)).movedim(3, 1))

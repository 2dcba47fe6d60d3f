"""Draws each track over the network's frame: the nearer frame's blob, at its place at time t.

The network sometimes leaves a faint copy of a blob that it could not follow, lying on the background. That goes first.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import outside, visible_colour, warp
from dain.models.network.common.filters import adaptive_warp
from dain.models.network.layout import LARGEST_BLOB, SHARPENING
from dain.models.network.tracking.blobs import Blobs, opacity
from dain.models.network.tracking.tracks import Tracks


def draw_tracks(result: Tensor, frames: tuple[Tensor, Tensor], blobs: Tensor, tracks: Tracks, t: float) -> Tensor:
    """`result` and `frames` are (1,C,H,W) and padded, at any multiple of the thumbnails' size."""
    if not tracks.cells.numel():
        return result
    rows, columns = blobs.shape[1:3]
    records, size = blobs.flatten(0, 2), (4 * rows, 4 * columns)
    factor, nearer = result.shape[-1] // size[1], int(t > 0.5)
    indices = tracks.cells + torch.tensor([[0], [rows * columns]], device=result.device)
    first, second = (Blobs.of(records[each]) for each in indices)

    def for_each_pixel(owners: Tensor, table: Tensor) -> Tensor:
        """Each pixel's owner's row of a table, (1,K,H,W)."""
        return F.interpolate(table[owners.clamp(min=0)].permute(2, 0, 1)[None], scale_factor=factor)

    drifts = torch.cat([t * first.drift, (1 - t) * second.drift])
    owners = _owners(indices.flatten(), torch.cat([first.box, second.box]), drifts, size)
    *_, colour, _, _, _, drift = Blobs.of(for_each_pixel(owners, records))
    is_ghost, is_second = F.interpolate(
        torch.stack([owners >= 0, owners >= rows * columns])[None].float(), scale_factor=factor
    ).split(1, 1)
    flow = factor * drift * torch.where(is_second > 0, t, 1 - t)
    behind = torch.where(is_second > 0, warp(frames[0], flow), warp(frames[1], flow))
    towards = colour - visible_colour(behind)
    trace = ((visible_colour(result) - visible_colour(behind)) * towards).sum(1, keepdim=True)
    share = ((trace / (towards.square().sum(1, keepdim=True) + 1e-3) - 0.1) / 0.15).clamp(0, 1)
    result = torch.lerp(result, behind, is_ghost * share * (1 - outside(flow)))

    source = (first, second)[nearer]
    moves = records.new_zeros(len(records), 2)
    moves[indices[nearer]] = torch.lerp(first.centre, second.centre, t) - t * (1 - t) * tracks.curvature - source.centre
    owners = _owners(indices[nearer], source.box, moves[indices[nearer]], size)
    _, _, contrast, colour, *_, drift = Blobs.of(for_each_pixel(owners, records))
    flow = -factor * for_each_pixel(owners, moves)
    seen = adaptive_warp(frames[nearer], flow, flow.new_tensor(SHARPENING), flow.new_zeros(()))
    behind = warp(frames[1 - nearer], flow + factor * drift)
    parts = (part.movedim(1, 3) for part in (visible_colour(seen), visible_colour(behind), colour, contrast + 1e-9))
    is_drawn = F.interpolate((owners >= 0)[None, None].float(), scale_factor=factor)
    return torch.lerp(result, seen, is_drawn * opacity(*parts).movedim(3, 1))


def _owners(indices: Tensor, boxes: Tensor, shifts: Tensor, size: tuple[int, int]) -> Tensor:
    """For each sample, the highest index among the blobs whose shifted box, with a margin, covers it. Else -1."""
    height, width = size
    low, high = (boxes[:, :2] - 1 + shifts).floor().long(), (boxes[:, 2:] + 1 + shifts).ceil().long()
    steps = torch.arange(LARGEST_BLOB + 3, device=boxes.device)
    places = low[:, None, None] + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2)
    is_covered = ((places >= 0) & (places <= high[:, None, None]) & (places < places.new_tensor([width, height]))).all(
        3
    )
    x, y = places[is_covered].T
    claims = indices[:, None, None].expand_as(is_covered)[is_covered]
    return indices.new_full((height * width,), -1).scatter_reduce(0, y * width + x, claims, "amax").view(size)

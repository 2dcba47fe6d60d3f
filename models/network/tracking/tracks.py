"""Matches the blobs of a pair. A match counts only if a third frame has the blob where steady motion puts it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.layout import (
    CAMOUFLAGE_DOUBT,
    CLUTTER_DOUBT,
    FAINTEST_TRACK,
    LOWEST_LOG_CHANCE,
    LUCK_DOUBT,
    MISFIT_DOUBT,
    MOST_DOUBT,
    MOST_GROWTH,
    ONE_SIDED_GAIN,
    SAME_MOTION,
    SLOWEST_TRACK,
    THUMBNAIL_CELL,
    TRACK_REACH,
    WITNESS_REACH,
)
from dain.models.network.tracking.blobs import Blobs, Patches, difference, opacity, sample


class Witness(NamedTuple):
    """The frame before a pair, or the one after it."""

    blobs: Tensor  # (rows,columns,BLOB_CHANNELS)
    background: Tensor  # (2,rows,columns): the flow to it from the pair's nearer frame
    interval: float  # the time to it, as a multiple of the pair's own length


class Tracks(NamedTuple):
    cells: Tensor  # (2,N): where each track's blob lies in the first frame and in the second, as flat indices
    curvature: Tensor  # (N,2), as in paths/curves.py


@torch.no_grad()
def find_tracks(
    blobs: Tensor,
    thumbnails: tuple[Tensor, Tensor],
    flow: Tensor,
    before: Witness | None,
    after: Witness | None,
    t: float,
) -> Tracks:
    """`flow` is the network's own from the first frame, (2,rows,columns), in cells."""
    columns, records = blobs.shape[2], blobs.flatten(1, 2)
    starts = (Blobs.of(records[0]).mass[:, 0] > 0).nonzero()[:, 0]
    which, ends = _blobs_near(blobs[1], starts, Blobs.of(records[0, starts]).drift, TRACK_REACH)
    unlikeness = _unlikeness(Blobs.of(records[0, starts[which]]), Blobs.of(records[1, ends]))
    which, ends, unlikeness = (each[unlikeness < 1] for each in (which, ends, unlikeness))
    cells = torch.stack([starts[which], ends])
    first, second = Blobs.of(records[0, cells[0]]), Blobs.of(records[1, ends])

    # How many matches as slow and as well witnessed would lookalikes give by luck? In snow, a witness must be exact.
    lookalikes = torch.bincount(which)[which]
    crowding = math.pi * lookalikes / (2 * THUMBNAIL_CELL * TRACK_REACH) ** 2
    step = second.centre - first.centre
    speed = (step - first.drift).norm(dim=1)
    chance, bends = 1 + crowding * speed.square(), []
    for witness, blob, its_cells, inward in ((before, first, cells[0], step), (after, second, ends, -step)):
        miss, bend = _testimony(witness, blob, its_cells, inward, speed, columns)
        chance = chance * (crowding * (miss + 0.3).square()).clamp(max=1)
        bends.append((miss.isfinite()[:, None], bend))
    (has_before, bend0), (has_after, bend1) = bends
    intervals = [0 if witness is None else witness.interval for witness in (before, after)]
    both = torch.lerp(bend0, bend1, (t + intervals[0]) / (1 + sum(intervals)))
    curvature = torch.where(has_before & has_after, both, ONE_SIDED_GAIN * (bend0 + bend1))

    is_possible = (has_before | has_after)[:, 0] & (speed > SLOWEST_TRACK)
    cost = torch.where(is_possible, chance.log() + 2 * unlikeness, torch.inf)
    for its_cells in cells:  # Each blob keeps its best match.
        best = cost.new_full(records.shape[1:2], torch.inf).scatter_reduce(0, its_cells, cost, "amin")
        cost = torch.where(cost == best[its_cells], cost, torch.inf)
    kept = cost.isfinite()
    first, second = (Blobs(*(part[kept] for part in each)) for each in (first, second))
    is_sure = _doubt(first, second, chance[kept], thumbnails, flow) < MOST_DOUBT
    is_sure &= (torch.maximum(first.mass, second.mass) < MOST_GROWTH * torch.minimum(first.mass, second.mass))[:, 0]
    is_sure &= (torch.minimum(first.contrast, second.contrast) > FAINTEST_TRACK)[:, 0]
    return Tracks(cells[:, kept][:, is_sure], curvature[kept][is_sure])


def _blobs_near(blobs: Tensor, cells: Tensor, shift: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """Each blob within `reach` cells of where `shift` takes one of `cells`: the index into those, and its own cell."""
    rows, columns = blobs.shape[:2]
    has_blob = F.pad(Blobs.of(blobs.flatten(0, 1)).mass.view(rows, columns) > 0, (1, 1, 1, 1))
    steps = torch.arange(-reach, reach + 1, device=blobs.device)
    across, down = (shift / THUMBNAIL_CELL).round().long().T[..., None, None]
    x, y = (cells % columns)[:, None, None] + across + steps, (cells // columns)[:, None, None] + down + steps[:, None]
    which, row, column = has_blob[y.clamp(-1, rows) + 1, x.clamp(-1, columns) + 1].nonzero().T
    return which, y[which, row, 0] * columns + x[which, 0, column]


def _unlikeness(first: Blobs, second: Blobs) -> Tensor:
    """Under 1 for two that could be one thing."""
    colours = difference(first.colour, second.colour) / (0.1 + 0.3 * torch.maximum(first.contrast, second.contrast))
    return (colours + (first.mass / second.mass).log().abs() / 2)[:, 0]


def _testimony(
    witness: Witness | None, blob: Blobs, cells: Tensor, inward: Tensor, speed: Tensor, columns: int
) -> tuple[Tensor, Tensor]:
    """By how far the witness's best blob misses its expected place, or infinity, and half of the acceleration."""
    miss, bend = torch.full_like(speed, torch.inf), torch.zeros_like(inward)
    if witness is None:
        return miss, bend
    # Motion is steady against the background, so the camera may shake.
    camera = THUMBNAIL_CELL * witness.background.nan_to_num()[:, cells // columns, cells % columns].T
    outward = camera - witness.interval * (inward - blob.drift)
    which, found_cells = _blobs_near(witness.blobs, cells, outward, WITNESS_REACH)
    found, own = Blobs.of(witness.blobs.flatten(0, 1)[found_cells]), Blobs(*(part[which] for part in blob))
    distance = (found.centre - own.centre - outward[which]).norm(dim=1)
    leeway = 0.06 * witness.interval * (1 + witness.interval)  # An acceleration's effect grows like this.
    cost = distance / (1 + leeway * speed[which]) + _unlikeness(own, found) / 2
    is_best = (cost < 1) & (cost == miss.scatter_reduce(0, which, cost, "amin")[which])
    miss[which[is_best]] = distance[is_best]
    acceleration = inward[which] + (found.centre - own.centre) / witness.interval
    bend[which[is_best]] = acceleration[is_best] / (1 + witness.interval)
    return miss, bend


def _doubt(first: Blobs, second: Blobs, chance: Tensor, thumbnails: tuple[Tensor, Tensor], flow: Tensor) -> Tensor:
    """A false speck is worse than a lost ball. So the pixels must bear a match out, in calm surroundings."""
    own, other = (thumbnail[0] for thumbnail in thumbnails)
    places, distance, seen = Patches.around(first.box, own)
    behind = sample(other, places + first.drift[:, None, None])
    cover = opacity(seen, behind, first.colour[:, None, None], first.contrast[:, None, None]) * (distance <= 1)

    def error(shift: Tensor) -> Tensor:
        return (cover * difference(seen, sample(other, places + shift[:, None, None]))).sum((1, 2))

    # A piece of a line or an edge fits as well where the background's flow is only a little off.
    nearby = [error(first.drift + first.drift.new_tensor([x, y])) for x in (-2, 0, 2) for y in (-2, 0, 2)]
    # The end of a lane's marking fits as well by the network's flow, and then that is the likelier story.
    column, row = ((first.box[:, :2] + first.box[:, 2:]).long() // (2 * THUMBNAIL_CELL)).T
    step, rival = second.centre - first.centre, THUMBNAIL_CELL * flow.nan_to_num()[:, row, column].T
    nearby.append(torch.where((rival - step).norm(dim=1, keepdim=True) > SAME_MOTION, error(rival), torch.inf))
    misfit = error(step) / (torch.stack(nearby).amin(0) + 1e-6)
    clutter, camouflage = (first.clutter + second.clutter) / 2, (first.camouflage + second.camouflage) / 2
    evidence = CLUTTER_DOUBT * clutter + CAMOUFLAGE_DOUBT * camouflage + MISFIT_DOUBT * misfit
    return evidence[:, 0] + LUCK_DOUBT * chance.log().clamp(min=LOWEST_LOG_CHANCE)

"""Follows each blob of a pair through three other frames: the opposite one of the pair, and the two witnesses.

A blob that looks alike in one of them proposes a steady motion, and the others must bear that out. Usually it lies in
the opposite frame. A track is one-sided if it lies in a witness, as when a ball passes over ground of its own colour.

Tensors are (2,N,P,C): the side of the pair, its blobs, something of which each blob has several, and channels.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network import layout
from dain.models.network.layout import THUMBNAIL_CELL
from dain.models.network.tracking.blobs import Blobs, Sides, difference, flow_at, grid_of, opacity, patch, pick, take

_MOST_BLOBS = 1024  # in a large frame. The strongest are followed.
_OPPOSITE, _NEAR, _FAR = range(3)  # the views from a blob. The near witness lies on its side of the pair.
_LAST_RESORT = 1000.0  # is added to put one-sided tracks behind all others


class Witness(NamedTuple):
    """The frame before a pair, or the one after it."""

    blobs: Tensor  # (rows,columns,BLOB_CHANNELS)
    background: Tensor  # (2,rows,columns): the flow to it from the pair's nearer frame
    interval: Tensor | float  # the time to it, as a multiple of the pair's own length. 0 stands for no frame.


class Patches(NamedTuple):
    """Each blob's points."""

    places: Tensor
    seen: Tensor
    behind: Tensor  # in the opposite frame
    cover: Tensor

    @classmethod
    def of(cls, blob: Blobs, sides: Sides) -> "Patches":
        places = patch(blob.low, blob.high)
        seen, behind = sides.seen(places), sides.opposite(places + blob.drift)
        return cls(places, seen, behind, opacity(seen, behind, blob.colour, blob.contrast))


class Tracks(NamedTuple):
    """One for each blob of the pair."""

    records: Tensor  # (2,N,1,BLOB_CHANNELS)
    patches: Patches
    partners: Tensor  # (2,N): the other end, among the blobs of both sides. A one-sided track has the blob itself.
    is_sure: Tensor  # (2,N,1,1). It holds only at the stronger end.
    step: Tensor  # (2,N,1,2): to its place in the opposite frame
    bend: Tensor  # (2,N,1,2): the curvature, as in paths/curves.py

    def at_partners(self, values: Tensor) -> Tensor:
        return values.flatten(0, 1)[self.partners]


class _Proposals(NamedTuple):
    is_used: Tensor
    view: Tensor
    other: Tensor  # its place among that frame's blobs
    time: Tensor  # of that frame. The blob's own has 0, and the opposite one 1.
    shift: Tensor  # from the ground that lay behind the blob
    unlikeness: Tensor
    lookalikes: Tensor
    crowding: Tensor  # the lookalikes within a distance of 1


class _Sightings(NamedTuple):
    """In the near witness and in the far one, along the last axis but one."""

    exists: Tensor
    miss: Tensor
    place: Tensor


@torch.no_grad()
def find_tracks(
    blobs: Tensor, sides: Sides, flow: Tensor, witnesses: tuple[Witness, Witness], t: Tensor, factor: int
) -> Tracks:
    """`flow` is the network's own, (2,2,rows,columns). `t` is the time from each side, and a sample `factor` pixels."""
    parts = ((each.blobs, each.background, t.new_zeros(()) + each.interval) for each in witnesses)
    outer, cameras, intervals = map(torch.stack, zip(*parts, strict=True))
    cells, records = _strongest(torch.cat([blobs, outer]).flatten(1, 2))
    lists = _places_in_lists(cells[2:], *blobs.shape[1:3])
    cells, own, count = cells[:2], records[:2, :, None], cells.shape[1]
    blob = Blobs.of(own)

    # Motion is steady against the background, so the camera may shake. Each view has a flow of its own to allow for.
    cameras, intervals = THUMBNAIL_CELL * cameras.nan_to_num().flatten(2).mT, intervals.view(2, 1, 1, 1)
    near_flow, far_flow = take(cameras, cells[..., None]), take(cameras.flip(0), cells[..., None]) + blob.drift
    flows = torch.cat([blob.drift, near_flow, far_flow], 2)
    times = torch.cat([torch.ones_like(intervals), -intervals, ((1 + intervals) * (intervals > 0)).flip(0)], 2)
    others = Blobs.of(torch.stack([records[:2].flip(0), records[2:], records[2:].flip(0)], 1)[:, None])
    unlikeness = _unlikeness(Blobs.of(own[:, :, None]), others)  # (2,N,view,N,1)
    proposals = _propose(blob, others.centre, unlikeness, flows, times)

    is_one_sided, velocity = proposals.view != _OPPOSITE, proposals.shift / proposals.time
    onward = take(cameras.flip(0), take(cells.flip(0)[..., None], proposals.other[..., 0])[..., 0]) + blob.drift
    drifts = torch.stack(torch.broadcast_tensors(near_flow, torch.where(is_one_sided, far_flow, onward)), 3)
    outer_times, speed = times[:, :, None, _NEAR:], _length(velocity)[..., None]
    expected = (drifts + blob.centre[:, :, None]).addcmul(velocity[:, :, :, None], outer_times)
    leeway = 1 + layout.LEEWAY * (outer_times * (outer_times - proposals.time[..., None])).abs() * speed
    sightings = _testimony(lists, others.centre[:, :, _NEAR:], unlikeness[:, :, _NEAR:], expected, leeway)

    # How many tracks as slow and as well witnessed would lookalikes give by luck? In snow, a witness must be exact.
    is_evidence = sightings.exists[..., 0] & (proposals.view != torch.arange(_NEAR, _FAR + 1, device=own.device))
    luck = torch.where(is_evidence, (proposals.crowding * (sightings.miss[..., 0] + 0.3) ** 2).clamp(max=1), 1)
    log_chance = ((1 + proposals.crowding * _length(proposals.shift) ** 2) * luck.prod(3, keepdim=True)).log()
    cost = log_chance + 2 * proposals.unlikeness + _LAST_RESORT * is_one_sided
    cost, best = torch.where(sightings.exists.any(3) & proposals.is_used, cost, torch.inf).min(2, keepdim=True)
    sightings = _Sightings(*(pick(part, best[..., None], 2)[:, :, 0] for part in sightings))
    is_one_sided, velocity, log_chance, lookalikes, index = (
        pick(part, best, 2) for part in (is_one_sided, velocity, log_chance, proposals.lookalikes, proposals.other)
    )

    rows = torch.arange(2 * count, device=own.device).view(2, count)
    partners = torch.where(is_one_sided[..., 0, 0], rows, rows[:, :1].flip(0) + index[..., 0, 0])
    step, bend = _path(blob, sightings, flows, times, velocity, is_one_sided, t)
    tracks = Tracks(own, Patches.of(blob, sides), partners, cost < torch.inf, step, bend)
    other = Blobs.of(tracks.at_partners(own))
    is_mutual = tracks.at_partners(tracks.is_sure) & (tracks.at_partners(partners) == rows)[..., None, None]
    is_first = (rows <= partners)[..., None, None]
    is_stronger = torch.where(is_first, blob.strength >= other.strength, blob.strength > other.strength)

    # A false speck is worse than a lost ball. So the pixels must bear a track out, in calm surroundings.
    doubt = (
        layout.CLUTTER_DOUBT * ((blob.clutter + other.clutter * other.contrast / blob.contrast) / 2 + 0.02).log()
        + layout.MISFIT_DOUBT * _misfit(tracks, sides, flow)
        + layout.LUCK_DOUBT * log_chance.clamp(min=layout.LOWEST_LOG_CHANCE)
        + layout.MISS_DOUBT * (sightings.miss.amax(2, keepdim=True) + 0.3).log()
        + layout.CROWD_DOUBT * lookalikes.log()
        + layout.ONE_SIDED_DOUBT * is_one_sided
        - layout.AREA_TRUST * (blob.mass * factor**2).log()
    )
    return tracks._replace(is_sure=tracks.is_sure & is_mutual & is_stronger & (doubt < layout.MOST_DOUBT))


def _strongest(blobs: Tensor) -> tuple[Tensor, Tensor]:
    """The cells and the records of each frame's strongest blobs, in reading order."""
    count = min(blobs.shape[1], 64 + blobs.shape[1] // 16, _MOST_BLOBS)
    cells = Blobs.of(blobs).strength[..., 0].topk(count, sorted=False).indices.sort().values
    return cells, take(blobs, cells)


def _places_in_lists(cells: Tensor, rows: int, columns: int) -> Tensor:
    """(2,rows+2,columns+2): where each cell's blob stands in its frame's list, counted from 1. The border has 0."""
    places = torch.arange(1, cells.shape[1] + 1, device=cells.device).expand_as(cells)
    return F.pad(cells.new_zeros(2, rows * columns).scatter(1, cells, places).view(2, rows, columns), (1, 1, 1, 1))


def _length(vectors: Tensor) -> Tensor:
    return torch.hypot(*vectors.chunk(2, -1))


def _unlikeness(first: Blobs, second: Blobs) -> Tensor:
    """Under 1 for two that could be one thing."""
    leeway = torch.maximum(0.1 + 0.3 * first.contrast, 0.1 + 0.3 * second.contrast)
    return (first.mass.log() / 2 - second.mass.log() / 2).abs().addcdiv(difference(first.colour, second.colour), leeway)


def _propose(blob: Blobs, centres: Tensor, unlikeness: Tensor, flows: Tensor, times: Tensor) -> _Proposals:
    """The nearest lookalikes in all views."""
    shifts = centres - (blob.centre + flows)[:, :, :, None]
    distance = torch.where(unlikeness < 1, _length(shifts), torch.inf)[..., 0]
    reach = layout.TRACK_REACH * times.abs().clamp(max=2)
    lookalikes = (distance < reach).sum(3, keepdim=True, dtype=torch.float32)

    is_outer = torch.arange(3, device=times.device)[:, None] != _OPPOSITE
    is_clear = (blob.contrast > layout.CLEAR_CONTRAST) & (blob.clutter < layout.CLEAR_CLUTTER)
    may_propose = ~is_outer | (is_clear & (lookalikes <= layout.FEW_LOOKALIKES))
    radius = may_propose * reach * (layout.PROPOSALS / lookalikes).sqrt().clamp(max=1)
    is_possible = (distance < radius) & (distance > layout.SLOWEST_TRACK * times.abs())
    ranks = torch.where(is_possible, distance + _LAST_RESORT * is_outer, torch.inf).flatten(2)[..., None]
    ranks, chosen = ranks.topk(min(2 * layout.PROPOSALS, ranks.shape[2]), 2, largest=False, sorted=False)

    view, index = chosen // centres.shape[3], chosen % centres.shape[3]
    shift, unlikeness = (pick(each.flatten(2, 3), chosen, 2) for each in (shifts, unlikeness))
    time, lookalikes, crowding = (pick(each, view, 2) for each in (times, lookalikes, lookalikes / reach**2))
    return _Proposals(ranks < torch.inf, view, index, time, shift, unlikeness, lookalikes, crowding)


def _testimony(lists: Tensor, centres: Tensor, unlikeness: Tensor, expected: Tensor, leeway: Tensor) -> _Sightings:
    """For each proposal, each witness's best blob in the cells around its expected place."""
    side, expected = 2 * layout.WITNESS_REACH + 1, expected.nan_to_num()[..., None, :]
    x, y = ((expected / THUMBNAIL_CELL).floor() + grid_of(expected, side, side, 1 - layout.WITNESS_REACH)).unbind(5)
    witness = 1 - torch.eye(2, device=x.device, dtype=torch.int32).view(2, 1, 1, 2, 1)
    found = lists[witness, y.clamp(0, lists.shape[1] - 1).int(), x.clamp(0, lists.shape[2] - 1).int()][..., None]
    places = pick(F.pad(centres, (0, 0, 1, 0))[:, :, None], found, 4)
    unlikeness = pick(F.pad(unlikeness, (0, 0, 1, 0), value=torch.inf)[:, :, None], found, 4)

    miss = _length(places - expected)
    cost, best = (miss / leeway[..., None]).add(unlikeness, alpha=0.5).nan_to_num(torch.inf).min(4, keepdim=True)
    exists, miss, place = (each[..., 0, :] for each in (cost < 1, pick(miss, best, 4), pick(places, best, 4)))
    return _Sightings(exists, exists * miss, place)


def _path(
    blob: Blobs, sightings: _Sightings, flows: Tensor, times: Tensor, velocity: Tensor, is_one_sided: Tensor, t: Tensor
) -> tuple[Tensor, Tensor]:
    """A track's step and its bend."""
    times, has_both = times[:, :, _NEAR:], sightings.exists.all(2, keepdim=True)
    (near_time, far_time), offsets = times.chunk(2, 2), sightings.place - blob.centre

    def between(values: Tensor, time: Tensor | float) -> Tensor:
        return torch.lerp(values[:, :, :1], values[:, :, 1:], (time - near_time) / (far_time - near_time))

    hidden = between((offsets - flows[:, :, _NEAR:]) / times, 1)
    step = blob.drift + torch.where(is_one_sided & has_both, hidden, velocity)
    bends = torch.where(sightings.exists, (offsets / times - step) / (times - 1), 0)
    return step, torch.where(has_both, between(bends, t), layout.ONE_SIDED_GAIN * bends.sum(2, keepdim=True))


def _misfit(tracks: Tracks, sides: Sides, flow: Tensor) -> Tensor:
    """How well the blob's pixels fit the opposite frame along its track, against the best other motion.

    A piece of a line or an edge fits as well where the background's flow is only a little off. The end of a lane's
    marking fits as well by the network's flow, and then that is the likelier story.
    """
    blob, step, (places, seen, _, cover) = Blobs.of(tracks.records), tracks.step.nan_to_num(), tracks.patches
    rival = flow_at(flow.nan_to_num(), blob.low, blob.high)
    shifts = torch.cat([blob.drift.add(grid_of(step, 3, 3, -1), alpha=2), rival, step], 2)
    fetched = sides.opposite((places[:, :, None] + shifts[:, :, :, None]).flatten(2, 3)).unflatten(2, (11, -1))
    nearby, rivals, own = (cover[:, :, None] * difference(seen[:, :, None], fetched)).sum(3).split([9, 1, 1], 2)
    rivals = torch.where(_length(rival - step) > layout.SAME_MOTION, rivals, torch.inf)
    best = torch.minimum(nearby.amin(2, keepdim=True), rivals)
    return (own + layout.MISFIT_FLOOR * nearby[:, :, 4, None]) / (best + 1e-6)

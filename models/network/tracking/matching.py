"""Follows each blob of a pair through three views: the opposite frame of the pair, and the two witnesses.

A blob that looks alike in one of them proposes a steady motion, and a witness must have the blob on that path. A match
is one-sided if the opposite frame lacks the blob, as when a ball passes over ground of its own colour.

Tensors are (2,N,P,C): the side of the pair, its blobs, something of which each blob has several, and channels.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network import layout
from dain.models.network.layout import THUMBNAIL_CELL
from dain.models.network.tracking.blobs import Blobs, difference, grid_of, length, pick, take

_MOST_BLOBS = 1024  # in a large frame. The strongest are followed.
_OPPOSITE, _NEAR, _FAR = range(3)  # the views from a blob. The near witness lies on its side of the pair.
_LAST_RESORT = 1000.0  # is added to put one-sided matches behind all others


class Witness(NamedTuple):
    """The frame before a pair, or the one after it."""

    blobs: Tensor  # (rows,columns,BLOB_CHANNELS)
    background: Tensor  # (2,rows,columns): the flow to it from the pair's nearer frame
    interval: Tensor | float  # the time to it, as a multiple of the pair's own length. 0 stands for no frame.


class Sightings(NamedTuple):
    """In the near witness and in the far one, along the last axis but one."""

    exists: Tensor
    miss: Tensor
    place: Tensor


class Matches(NamedTuple):
    """The best for each blob of the pair."""

    records: Tensor  # (2,N,1,BLOB_CHANNELS)
    exists: Tensor
    is_one_sided: Tensor
    other: Tensor  # the proposing blob's place in its frame's list
    lookalikes: Tensor
    velocity: Tensor  # against the background
    log_chance: Tensor  # of the number of matches as slow and as well witnessed that lookalikes would give by luck
    sightings: Sightings
    witness_flows: Tensor  # of the background
    witness_times: Tensor


class _Proposals(NamedTuple):
    is_used: Tensor
    view: Tensor
    other: Tensor  # its place among that frame's blobs
    time: Tensor  # of that frame
    shift: Tensor  # from the ground that lay behind the blob
    unlikeness: Tensor
    lookalikes: Tensor
    crowding: Tensor  # the lookalikes within a distance of 1


class _Views:
    """Motion is steady against the background, so the camera may shake. Each view has a flow to allow for that.

    Time counts from 0 in a blob's own frame to 1 in the opposite one.
    """

    def __init__(self, blobs: Tensor, witnesses: tuple[Witness, Witness]) -> None:
        parts = ((each.blobs, each.background, blobs.new_zeros(1, 1, 1) + each.interval) for each in witnesses)
        outer, cameras, intervals = map(torch.stack, zip(*parts, strict=True))
        cells, records = _strongest(torch.cat([blobs, outer]).flatten(1, 2))
        self.lists = _places_in_lists(cells[2:], *blobs.shape[1:3])
        self.records, self._cells = records[:2, :, None], cells[:2, :, None]
        self.blob = Blobs.of(self.records)
        others = Blobs.of(torch.stack([records[:2].flip(0), records[2:], records[2:].flip(0)], 1)[:, None])
        # These two are (2,N,view,N,C).
        self.centres, self.unlikeness = others.centre, _unlikeness(Blobs.of(self.records[:, :, None]), others)

        self._cameras = THUMBNAIL_CELL * cameras.nan_to_num().flatten(2).mT
        self.flows = torch.cat([self.blob.drift, take(self._cameras, self._cells), self._far_flow(self._cells)], 2)
        far_times = ((1 + intervals) * (intervals > 0)).flip(0)
        self.times = torch.cat([torch.ones_like(intervals), -intervals, far_times], 2)

    def _far_flow(self, cells: Tensor) -> Tensor:
        return self.blob.drift + take(self._cameras.flip(0), cells)

    def witness_flows(self, proposals: _Proposals) -> Tensor:
        """(2,N,P,2,2). The flow on from the opposite frame is taken at the blob's partner there, if it has one."""
        partners = take(self._cells.flip(0), proposals.other[..., 0])
        far = self._far_flow(torch.where(proposals.view == _OPPOSITE, partners, self._cells[..., None])[..., 0])
        return torch.stack([self.flows[:, :, _NEAR, None].expand_as(far), far], 3)


def match_blobs(blobs: Tensor, witnesses: tuple[Witness, Witness]) -> Matches:
    views = _Views(blobs, witnesses)
    proposals = _propose(views)
    is_one_sided, velocity = proposals.view != _OPPOSITE, proposals.shift / proposals.time
    sightings = _testimony(views, proposals, velocity)

    # Among many lookalikes, as in snow, a witness proves little unless it is exact.
    is_evidence = sightings.exists[..., 0] & (proposals.view != torch.arange(_NEAR, _FAR + 1, device=blobs.device))
    luck = torch.where(is_evidence, (proposals.crowding * (sightings.miss[..., 0] + 0.3) ** 2).clamp(max=1), 1)
    log_chance = ((1 + proposals.crowding * length(proposals.shift) ** 2) * luck.prod(3, keepdim=True)).log()
    cost = log_chance + 2 * proposals.unlikeness + _LAST_RESORT * is_one_sided
    cost, best = torch.where(sightings.exists.any(3) & proposals.is_used, cost, torch.inf).min(2, keepdim=True)
    return Matches(
        views.records,
        cost < torch.inf,
        is_one_sided.gather(2, best),
        proposals.other.gather(2, best),
        proposals.lookalikes.gather(2, best),
        pick(velocity, best, 2),
        log_chance.gather(2, best),
        Sightings(*(pick(part, best[..., None], 2)[:, :, 0] for part in sightings)),
        views.flows[:, :, _NEAR:],
        views.times[:, :, _NEAR:],
    )


def _strongest(blobs: Tensor) -> tuple[Tensor, Tensor]:
    """The cells and the records of each frame's strongest blobs, in reading order."""
    count = min(blobs.shape[1], 64 + blobs.shape[1] // 16, _MOST_BLOBS)
    cells = Blobs.of(blobs).strength[..., 0].topk(count, sorted=False).indices.sort().values
    return cells, take(blobs, cells)


def _places_in_lists(cells: Tensor, rows: int, columns: int) -> Tensor:
    """(2,rows+2,columns+2): where each cell's blob stands in its frame's list, counted from 1. The border has 0."""
    places = torch.arange(1, cells.shape[1] + 1, device=cells.device).expand_as(cells)
    return F.pad(cells.new_zeros(2, rows * columns).scatter(1, cells, places).view(2, rows, columns), (1, 1, 1, 1))


def _unlikeness(first: Blobs, second: Blobs) -> Tensor:
    """Under 1 for two that could be one thing."""
    leeway = torch.maximum(0.1 + 0.3 * first.contrast, 0.1 + 0.3 * second.contrast)
    return (first.mass.log() / 2 - second.mass.log() / 2).abs().addcdiv(difference(first.colour, second.colour), leeway)


def _propose(views: _Views) -> _Proposals:
    """The nearest lookalikes in all views."""
    blob, centres, unlikeness, times = views.blob, views.centres, views.unlikeness, views.times
    shifts = centres - (blob.centre + views.flows)[:, :, :, None]
    distance = torch.where(unlikeness < 1, length(shifts), torch.inf)[..., 0]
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


def _testimony(views: _Views, proposals: _Proposals, velocity: Tensor) -> Sightings:
    """For each proposal, each witness's best blob in the cells around its expected place."""
    times, velocity = views.times[:, :, None, _NEAR:], velocity[:, :, :, None]
    expected = (views.witness_flows(proposals) + views.blob.centre[:, :, None]).addcmul(velocity, times)
    leeway = 1 + layout.LEEWAY * (times * (times - proposals.time[..., None])).abs() * length(velocity)

    side, expected, lists = 2 * layout.WITNESS_REACH + 1, expected.nan_to_num()[..., None, :], views.lists
    x, y = ((expected / THUMBNAIL_CELL).floor() + grid_of(expected, side, side, 1 - layout.WITNESS_REACH)).unbind(5)
    witness = 1 - torch.eye(2, device=x.device, dtype=torch.int32).view(2, 1, 1, 2, 1)
    found = lists[witness, y.clamp(0, lists.shape[1] - 1).int(), x.clamp(0, lists.shape[2] - 1).int()][..., None]
    places = pick(F.pad(views.centres[:, :, _NEAR:], (0, 0, 1, 0))[:, :, None], found, 4)
    unlikeness = pick(F.pad(views.unlikeness[:, :, _NEAR:], (0, 0, 1, 0), value=torch.inf)[:, :, None], found, 4)

    miss = length(places - expected)
    cost, best = (miss / leeway[..., None]).add(unlikeness, alpha=0.5).nan_to_num(torch.inf).min(4, keepdim=True)
    exists, miss, place = (each[..., 0, :] for each in (cost < 1, pick(miss, best, 4), pick(places, best, 4)))
    return Sightings(exists, exists * miss, place)

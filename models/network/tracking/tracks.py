"""Gives each match a path, and judges whether it is sure enough to be drawn. Shapes are as in matching.py."""

from typing import NamedTuple

import torch
from torch import Tensor

from dain.models.network import layout
from dain.models.network.tracking.blobs import Blobs, Sides, difference, flow_at, grid_of, length, opacity, patch
from dain.models.network.tracking.matching import Matches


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
    tolerance: Tensor  # The network's picture stays if its error is under this share of the blob's contrast.
    step: Tensor  # (2,N,1,2): to its place in the opposite frame
    bend: Tensor  # (2,N,1,2): the curvature, as in paths/curves.py


def at_partners(values: Tensor, partners: Tensor) -> Tensor:
    return values.flatten(0, 1)[partners]


def find_tracks(matches: Matches, sides: Sides, flow: Tensor, t: Tensor, factor: int) -> Tracks:
    """`flow` is the network's own, (2,2,rows,columns). `t` is the time from each side, and a sample `factor` pixels."""
    blob = Blobs.of(matches.records)
    rows = torch.arange(blob.mass.numel(), device=t.device).view(2, -1)
    partners = torch.where(matches.is_one_sided[..., 0, 0], rows, rows[:, :1].flip(0) + matches.other[..., 0, 0])
    other = Blobs.of(at_partners(matches.records, partners))
    is_mutual = at_partners(matches.exists, partners) & (at_partners(partners, partners) == rows)[..., None, None]
    wins_ties = (rows <= partners)[..., None, None]
    is_stronger = torch.where(wins_ties, blob.strength >= other.strength, blob.strength > other.strength)

    patches, (step, bend) = Patches.of(blob, sides), _path(matches, t)
    margin = layout.MOST_DOUBT - _doubt(matches, other, _misfit(blob, patches, step, sides, flow), factor)
    is_compact = ((blob.high - blob.low).amax(3, keepdim=True) + 1) ** 2 < layout.THINNEST_BLOB * blob.mass
    is_sure = matches.exists & is_mutual & is_stronger & is_compact & (margin > 0)
    tolerance = (1 - margin / layout.SHOWN_DOUBT).clamp(min=layout.ALREADY_SHOWN)
    return Tracks(matches.records, patches, partners, is_sure, tolerance, step, bend)


def _path(matches: Matches, t: Tensor) -> tuple[Tensor, Tensor]:
    """The step and the bend. A one-sided track that both witnesses have takes its step from the curve through them."""
    blob, sightings, times = Blobs.of(matches.records), matches.sightings, matches.witness_times
    has_both = sightings.exists.all(2, keepdim=True)
    (near_time, far_time), offsets = times.chunk(2, 2), sightings.place - blob.centre

    def between(values: Tensor, time: Tensor | float) -> Tensor:
        return torch.lerp(values[:, :, :1], values[:, :, 1:], (time - near_time) / (far_time - near_time))

    hidden = between((offsets - matches.witness_flows) / times, 1)
    step = blob.drift + torch.where(matches.is_one_sided & has_both, hidden, matches.velocity)
    bends = torch.where(sightings.exists, (offsets / times - step) / (times - 1), 0)
    return step, torch.where(has_both, between(bends, t), layout.ONE_SIDED_GAIN * bends.sum(2, keepdim=True))


def _doubt(matches: Matches, other: Blobs, misfit: Tensor, factor: int) -> Tensor:
    """A false speck is worse than a lost ball. So the pixels must bear a track out, in calm surroundings."""
    blob, sightings = Blobs.of(matches.records), matches.sightings
    is_missed = (matches.witness_times != 0).all() & ~sightings.exists.all(2, keepdim=True)
    return (
        layout.CLUTTER_DOUBT * ((blob.clutter + other.clutter * other.contrast / blob.contrast) / 2 + 0.01).log()
        + layout.MISFIT_DOUBT * misfit
        + layout.LUCK_DOUBT * matches.log_chance.clamp(min=layout.LOWEST_LOG_CHANCE)
        + layout.MISS_DOUBT * (sightings.miss.amax(2, keepdim=True) + 0.3).log()
        + layout.CROWD_DOUBT * matches.lookalikes.clamp(max=layout.CROWD).log()
        + layout.ONE_SIDED_DOUBT * (matches.is_one_sided & is_missed)
        - layout.AREA_TRUST * (blob.mass * factor**2).clamp(max=layout.AMPLE_AREA).log()
    )


def _misfit(blob: Blobs, patches: Patches, step: Tensor, sides: Sides, flow: Tensor) -> Tensor:
    """How well the blob's pixels fit the opposite frame along its track, against the best other motion.

    A piece of a line or an edge fits as well where the background's flow is only a little off. The end of a lane's
    marking fits as well by the network's flow, and then that is the likelier story.
    """
    step, (places, seen, _, cover) = step.nan_to_num(), patches
    rival = flow_at(flow.nan_to_num(), blob.low, blob.high)
    shifts = torch.cat([blob.drift.add(grid_of(step, 3, 3, -1), alpha=2), rival, step], 2)
    fetched = sides.opposite((places[:, :, None] + shifts[:, :, :, None]).flatten(2, 3)).unflatten(2, (11, -1))
    nearby, rivals, own = (cover[:, :, None] * difference(seen[:, :, None], fetched)).sum(3).split([9, 1, 1], 2)
    rivals = torch.where(length(rival - step) > layout.SAME_MOTION, rivals, torch.inf)
    best = torch.minimum(nearby.amin(2, keepdim=True), rivals)
    return (own + layout.MISFIT_FLOOR * nearby[:, :, 4, None]) / (best + 1e-6)

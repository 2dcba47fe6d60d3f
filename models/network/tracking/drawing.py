"""Draws each track over the network's frame: one of its blobs, at its place at time t.

The network sometimes leaves a faint copy of a blob that it could not follow, lying on the background. That goes first.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dain.models.layers import axes_of, sample, sampling_grid, visible_colour
from dain.models.network.common.filters import filtered_at
from dain.models.network.layout import LARGEST_BLOB, MUCH_CLEARER, SHARPENING
from dain.models.network.tracking.blobs import Blobs, Sides, difference, grid_of, opacity
from dain.models.network.tracking.tracks import Patches, Tracks, at_partners

_MOST_SAMPLES = 2**16  # that are erased, and that are drawn. A snowflake takes about 70 and 35.


class _Pixels(NamedTuple):
    """Those of the samples that blobs cover. Each tensor is (samples,...)."""

    places: Tensor  # (samples,factor²,2)
    owners: Tensor  # (samples,): among the blobs of both sides
    is_owned: Tensor  # (samples,1,1)

    def of_owners(self, values: Tensor) -> Tensor:
        return values.flatten(0, 1)[self.owners]


def draw_tracks(result: Tensor, frames: Tensor, sides: Sides, tracks: Tracks, t: Tensor, factor: int) -> Tensor:
    """`result` is (1,C,H,W) and `frames` (2,C,H,W), both padded. The rest is as for `find_tracks`."""
    blob, other = Blobs.of(tracks.records), Blobs.of(at_partners(tracks.records, tracks.partners))
    side = torch.arange(2, device=t.device).view(2, 1, 1, 1).expand_as(blob.mass)

    # The nearer frame's blob is the likest. But a faint one has gaps, wherever the ground had its colour.
    is_farther = ((t[:1] > 0.5) != side) & (at_partners(side, tracks.partners) != side)
    swaps = tracks.is_sure & is_farther & (blob.strength < MUCH_CLEARER * other.strength)
    takes_over = _passed_on(tracks, swaps)
    step, bend, tolerance = (
        torch.where(takes_over, sign * at_partners(own, tracks.partners), own)
        for own, sign in ((tracks.step, -1), (tracks.bend, 1), (tracks.tolerance, 1))
    )
    is_source = ((tracks.is_sure & ~swaps) | takes_over) & (t[:1] > 0) & (t[:1] < 1)
    moves = torch.where(is_source, t * step - t * (1 - t) * bend, 0)

    onward = (1 - t) * blob.drift
    is_drawn = is_source & ~_is_shown(Sides(result, factor), sides, tracks.patches, moves, onward, tolerance)
    is_erased = is_drawn | _passed_on(tracks, is_drawn)
    shifts, is_used = torch.stack([t * blob.drift, moves]), torch.stack([is_erased, is_drawn])
    ghosts, sprites = (_Pixels(*layer) for layer in zip(*_covered(result, blob, shifts, is_used, factor), strict=True))
    result = _without_ghosts(result, frames, ghosts, *map(ghosts.of_owners, (side, tracks.records, factor * onward)))

    blob, side = Blobs.of(sprites.of_owners(tracks.records)), sprites.of_owners(side)
    sources = sprites.places - factor * sprites.of_owners(moves)
    seen = filtered_at(frames, side, sources, SHARPENING)
    behind = _read(frames, 1 - side, sources + factor * blob.drift)
    return _blended(result, sprites, seen, opacity(_visible(seen), _visible(behind), blob.colour, blob.contrast))


def _passed_on(tracks: Tracks, flags: Tensor) -> Tensor:
    """Which blobs are the partners of those that are flagged."""
    received = torch.zeros(flags.numel(), device=flags.device, dtype=torch.float32)
    return received.index_add(0, tracks.partners.flatten(), flags.flatten().float()).view_as(flags) > 0


def _is_shown(
    result: Sides, sides: Sides, patches: Patches, moves: Tensor, onward: Tensor, tolerance: Tensor
) -> Tensor:
    """Where the network kept a blob, its picture is the better one: it also has whatever hangs on the blob."""
    seen, now = patches.seen, patches.places + moves
    shown = result.seen(now.flatten(0, 1)[None]).view_as(seen)
    contrast = torch.minimum(difference(seen, patches.behind), difference(seen, sides.opposite(now + onward)))
    return (patches.cover * (difference(seen, shown) - tolerance * contrast)).sum(2, keepdim=True) < 0


def _covered(result: Tensor, blob: Blobs, shifts: Tensor, is_used: Tensor, factor: int) -> _Pixels:
    """For each layer of `shifts`. A sample belongs to the last blob whose shifted box, with a margin, covers it."""
    height, width = (side // factor for side in result.shape[2:])
    places = (blob.low - 1 + shifts).floor() + grid_of(shifts, LARGEST_BLOB + 3, LARGEST_BLOB + 3, 0)
    is_inside = (is_used & (places >= 0) & (places <= (blob.high + 1 + shifts).ceil())).all(4).flatten(1, 2)
    x, y = places.flatten(1, 2).long().unbind(3)
    is_covered = is_inside & (x < width) & (y < height)
    claims = is_covered * torch.arange(1, x.shape[1] + 1, device=x.device, dtype=torch.float32)[:, None]
    # What claims nothing is spread over the frame, as a GPU's threads would queue for one place.
    anywhere = torch.arange(x[0].numel(), device=x.device) % (height * width)
    targets = torch.where(is_covered.flatten(1), x.add(y, alpha=width).flatten(1), anywhere)
    owners = claims.new_zeros(len(x), height * width).scatter_reduce(1, targets, claims.flatten(1), "amax")
    owners, samples = owners.topk(min(height * width, _MOST_SAMPLES), sorted=False)
    corners = torch.stack([samples % width, samples // width], 2)[:, :, None]
    places = grid_of(shifts, factor, factor, 0).add(corners, alpha=factor)
    return _Pixels(places, (owners.long() - 1).clamp(min=0), owners[..., None, None] > 0)


def _without_ghosts(
    result: Tensor, frames: Tensor, ghosts: _Pixels, side: Tensor, records: Tensor, onward: Tensor
) -> Tensor:
    """Where the background would carry a blob, the other frame shows what is really there."""
    blob, sources = Blobs.of(records), ghosts.places + onward
    behind = _read(frames, 1 - side, sources)
    shown, ground = _visible(result[0].movedim(0, 2)[_rows_and_columns(ghosts)]), _visible(behind)
    towards = blob.colour - ground
    trace = ((shown - ground) * towards).sum(2, keepdim=True) / (towards.square().sum(2, keepdim=True) + 1e-3)
    is_bare = difference(blob.colour, ground) > 0.5 * blob.contrast  # The blob of a slow track lies there too.
    outside = torch.maximum(-sources, sources - axes_of(frames).last.flatten()).amax(2, keepdim=True).clamp(0, 1)
    return _blended(result, ghosts, behind, ((trace - 0.1) / 0.15).clamp(0, 1) * (1 - outside) * is_bare)


def _read(frames: Tensor, side: Tensor, places: Tensor) -> Tensor:
    grid = sampling_grid(frames, places.movedim(2, 0)[None]).expand(2, -1, -1, -1)
    first, second = sample(frames, grid).movedim(1, 3)
    return torch.where(side == 0, first, second)


def _visible(colours: Tensor) -> Tensor:
    return visible_colour(colours.mT).mT


def _rows_and_columns(pixels: _Pixels) -> tuple[Tensor, ...]:
    return pixels.places.long().unbind(2)[::-1]


def _blended(result: Tensor, pixels: _Pixels, colours: Tensor, shares: Tensor) -> Tensor:
    picture, index = result[0].movedim(0, 2), _rows_and_columns(pixels)
    old = picture[index]
    return picture.index_put(index, torch.where(pixels.is_owned, old.lerp(colours, shares), old)).movedim(2, 0)[None]

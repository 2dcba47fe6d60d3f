"""Finds small patches of a frame that the other frame of its pair does not show.

The stage has no shape that depends on the picture, so a GPU never waits for the host. It works on lists of a fixed
length, in which an unused place has a mass of 0. The kernels need no such lists, and so have no limit on blobs.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import axes_of, sample, visible_colour
from dain.models.network.layout import (
    BLOB_POINTS,
    FAINTEST_BLOB,
    LARGEST_BLOB,
    LEAST_MASS,
    MOST_CAMOUFLAGE,
    MOST_CLUTTER,
    MOST_OTHER_OUTLIERS,
    OUTLIER_CONTRAST,
    RING_GAP,
    THUMBNAIL_CELL,
)
from dain.models.tracing import constant

_MOST_SEEDS = 2048  # in a large frame
_SURROUNDINGS = 3, 4, 1, 3  # cells left of a seed's, right, above and below. They hold any blob that starts there.


class Blobs(NamedTuple):
    """Parts of the last axis of (...,BLOB_CHANNELS). Places and lengths are in samples of a thumbnail."""

    centre: Tensor  # 2
    mass: Tensor  # 1: the sum of its opacity
    contrast: Tensor  # 1: its largest difference from the background
    colour: Tensor  # 3
    clutter: Tensor  # 1: how badly the background's flow explains the ring around it, as a share of its contrast
    low: Tensor  # 2: its box's first column and row
    high: Tensor  # 2: the last
    drift: Tensor  # 2: the flow of the background behind it

    @classmethod
    def of(cls, records: Tensor) -> "Blobs":
        return cls(*records.split([2, 1, 1, 3, 1, 2, 2, 2, 2], -1)[:-1])

    @property
    def strength(self) -> Tensor:
        return self.mass * self.contrast


class Sides:
    """Reads (2,C,H,W) frames at (2,N,P,2) places, as (2,N,P,3) colours. A sample is `factor` of their pixels wide."""

    def __init__(self, frames: Tensor, factor: int = 2) -> None:
        self._frames, self._step = frames, factor * axes_of(frames).step.flatten()
        self._origin = self._step / 2 - 1

    def seen(self, places: Tensor) -> Tensor:
        return visible_colour(sample(self._frames, self._origin.addcmul(places, self._step))).movedim(1, 3)

    def opposite(self, places: Tensor) -> Tensor:
        """In the other frame of the pair."""
        return self.seen(places.flip(0)).flip(0)


@constant
def grid_of(device: torch.device, columns: int, rows: int, first: int) -> Tensor:
    """(rows x columns, 2): x and y, counted from `first`, row by row."""
    across, down = (torch.arange(first, first + side, device=device, dtype=torch.float32) for side in (columns, rows))
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), 2).flatten(0, 1)


@constant
def _shares(device: torch.device) -> Tensor:
    """Points that cover a unit square, and then points on its four sides."""
    along = (torch.arange(BLOB_POINTS, device=device, dtype=torch.float32) + 0.5) / BLOB_POINTS
    ends = torch.arange(2, device=device, dtype=torch.float32)
    return torch.cat([torch.cartesian_prod(*axes) for axes in ((along, along), (along, ends), (ends, along))])


def patch(low: Tensor, high: Tensor) -> Tensor:
    """Points that cover a box and one sample around it. Their number is the same for every size."""
    return torch.lerp(low - 1.5, high + 1.5, _shares(low)[: BLOB_POINTS**2])


def pick(values: Tensor, index: Tensor, axis: int) -> Tensor:
    """As torch.take_along_dim, in one call."""
    shape = [max(sizes) for sizes in zip(values.shape, index.shape, strict=True)]
    values, index = (each.expand(*shape[:axis], -1, *shape[axis + 1 :]) for each in (values, index))
    return values.gather(axis, index)


def take(table: Tensor, index: Tensor) -> Tensor:
    """Rows of (2,N,C) by a (2,...) index, as (2,...,C)."""
    return pick(table, index.flatten(1)[..., None], 1).view(*index.shape, -1)


def flow_at(flow: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Of (2,2,rows,columns) in cells, at the middle of each box, in samples."""
    x, y = ((low + high) / (2 * THUMBNAIL_CELL)).long().unbind(-1)
    return THUMBNAIL_CELL * take(flow.flatten(2).mT, y * flow.shape[3] + x)


def length(vectors: Tensor) -> Tensor:
    return torch.hypot(*vectors.chunk(2, -1))


def difference(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().amax(-1, keepdim=True)


def opacity(seen: Tensor, behind: Tensor, colour: Tensor, contrast: Tensor) -> Tensor:
    """How much of a blob a pixel shows: it differs from what the other frame has behind it, and towards the blob."""
    is_alike = difference(seen, colour) < difference(behind, colour).add(contrast, alpha=0.3)
    return is_alike * (difference(seen, behind) / (0.4 * contrast) - 0.5).clamp(0, 1)


@torch.no_grad()
def find_blobs(frames: list[Tensor], thumbnails: list[Tensor], background: Tensor) -> Tensor:
    """For one pair: (2,rows,columns,BLOB_CHANNELS). A blob lies in the cell of its first sample, and a cell has one."""
    rows, columns = background.shape[2:]
    background = background.nan_to_num()
    seeds, low, high, is_small = _small_components(_outliers(torch.cat(thumbnails), background))
    records, is_clear = _described(Sides(torch.cat(frames)), low, high, flow_at(background, low, high))

    x, y = (seeds / THUMBNAIL_CELL).long().unbind(2)
    count = seeds.shape[1]
    order = torch.where(is_small & is_clear, torch.arange(count, device=seeds.device, dtype=torch.float32), count)
    firsts = order.new_full((2, rows * columns), count).scatter_reduce(1, y * columns + x, order, "amin")
    return take(F.pad(records, (0, 0, 0, 1)), firsts.long()).unflatten(1, (rows, columns))


def _outliers(thumbnails: Tensor, background: Tensor) -> Tensor:
    """(2,1,H,W): 1 where a sample lies outside the range of the 3x3 samples where the background's flow leads."""
    height, width = thumbnails.shape[2:]
    across, down = F.interpolate((THUMBNAIL_CELL * background).round(), scale_factor=THUMBNAIL_CELL).chunk(2, 1)
    x, y = across + torch.arange(width, device=across.device), down + torch.arange(height, device=down.device)[:, None]
    column, row = x.clamp(0, width - 1), y.clamp(0, height - 1)
    signed = torch.cat([thumbnails, -thumbnails], 1)
    limits = F.max_pool2d(signed.flip(0), 3, 1, 1).flatten(2)
    limits = pick(limits, (row.long() * width + column.long()).flatten(2), 2).view_as(signed)
    return (((signed - limits).amax(1, keepdim=True) > OUTLIER_CONTRAST) & (x == column) & (y == row)).float()


def _seeds(outliers: Tensor) -> tuple[Tensor, Tensor]:
    """(2,N,2) outliers that touch none before them, in reading order, and which of these places are used.

    If there are too many, those in calm surroundings come first.
    """
    height, width = outliers.shape[2:]
    left, right, above, below = _SURROUNDINGS
    row_above = F.max_pool2d(F.pad(outliers, (0, 0, 1, -1)), (1, 3), 1, (0, 1))
    is_seed = outliers > row_above + F.pad(outliers, (1, -1))
    shares = F.pad(F.avg_pool2d(outliers, THUMBNAIL_CELL), _SURROUNDINGS)
    calm = 2 - F.avg_pool2d(shares, (above + 1 + below, left + 1 + right), 1)
    scores = (is_seed * F.interpolate(calm, scale_factor=THUMBNAIL_CELL)).flatten(1)
    places = scores.topk(min(height * width // 32 + 1, _MOST_SEEDS), sorted=False).indices.sort().values
    return torch.stack([places % width, places // width], 2).float(), scores.gather(1, places) > 0


def _small_components(outliers: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each seed, the (2,N,1,2) corners of what is connected to it, and whether that is small and fairly alone."""
    seeds, is_used = _seeds(outliers)
    left, right, above, below = margins = [THUMBNAIL_CELL * cells for cells in _SURROUNDINGS]
    height, width = above + THUMBNAIL_CELL + below, left + THUMBNAIL_CELL + right
    x, y = (seeds / THUMBNAIL_CELL).long().unbind(2)
    windows = F.pad(outliers[:, 0], margins).unfold(1, height, THUMBNAIL_CELL).unfold(2, width, THUMBNAIL_CELL)
    windows = windows[torch.arange(2, device=x.device)[:, None], y, x]

    column, row = (seeds[..., None] % THUMBNAIL_CELL).unbind(2)
    across, down = (torch.arange(side, device=x.device) for side in (width, height))
    across, down = across - (column + left), down - (row + above)  # from the seed
    order = down[..., None] * width + across[:, :, None]
    windows, members = (each.to(torch.half, memory_format=torch.channels_last) for each in (windows, order == 0))
    for _ in range(LARGEST_BLOB):
        members = windows * F.max_pool2d(members, 3, 1, 1)

    spans = across * members.amax(2), down * members.amax(3)
    low, high = (seeds + torch.stack([end(span, 2) for span in spans], 2) for end in (torch.amin, torch.amax))
    is_first = (order * members).amin((2, 3)) >= 0
    is_alone = (windows - members).sum((2, 3)) <= MOST_OTHER_OUTLIERS
    is_small = is_used & is_first & is_alone & ((high - low).amax(2) < LARGEST_BLOB)
    return seeds, low[:, :, None], high[:, :, None], is_small


def _described(sides: Sides, low: Tensor, high: Tensor, drift: Tensor) -> tuple[Tensor, Tensor]:
    """Each box's record, and whether it stands out from calm surroundings."""
    places = patch(low, high)
    seen, behind = sides.seen(places), sides.opposite(places + drift)
    changes = difference(seen, behind) * (torch.maximum(low - places, places - high).amax(3, keepdim=True) < 0.5)
    contrast, colour = changes.amax(2, keepdim=True), _mean(seen, changes**4)
    cover = opacity(seen, behind, colour, contrast)
    mass = cover.mean(2, keepdim=True) * (high - low + 3).prod(3, keepdim=True)

    ring = torch.lerp(low - RING_GAP, high + RING_GAP, _shares(low)[BLOB_POINTS**2 :])
    around = sides.seen(ring)
    clutter = (difference(around, sides.opposite(ring + drift)) / contrast).clamp(max=0.5).mean(2, keepdim=True)
    camouflage = (difference(around, colour) < 0.35 * contrast).float().mean(2, keepdim=True)

    blobs = Blobs(_mean(places, cover), mass, contrast, colour, clutter, low, high, drift)
    is_clear = (
        (contrast > FAINTEST_BLOB) & (mass > LEAST_MASS) & (clutter < MOST_CLUTTER) & (camouflage < MOST_CAMOUFLAGE)
    )
    return F.pad(torch.cat(blobs, 3), (0, 2))[:, :, 0], is_clear.flatten(1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(2, keepdim=True) / weights.sum(2, keepdim=True)

"""Finds small patches of a frame that the other frame of its pair does not show. It works on their thumbnails."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.layout import (
    BLOB_CHANNELS,
    BLOB_RING,
    LARGEST_BLOB,
    MOST_CAMOUFLAGE,
    MOST_CLUTTER,
    OUTLIER_CONTRAST,
    THUMBNAIL_CELL,
)


class Blobs(NamedTuple):
    """Each tensor is (N,K). Places and lengths are in samples of a thumbnail."""

    centre: Tensor  # 2
    mass: Tensor  # 1: the sum of its opacity. A cell with no blob has 0.
    contrast: Tensor  # 1: its largest difference from the background
    colour: Tensor  # 3
    clutter: Tensor  # 1: how badly the background's flow explains the ring around it, as a share of its contrast
    box: Tensor  # 4: its first and last column and row, as left, top, right and bottom
    camouflage: Tensor  # 1: the share of that ring that has its colour
    drift: Tensor  # 2: the flow of the background behind it

    @classmethod
    def of(cls, records: Tensor) -> "Blobs":
        """From (N,BLOB_CHANNELS)."""
        return cls(*records.split([2, 1, 1, 3, 1, 4, 1, 2, 1], 1)[:-1])


class Patches(NamedTuple):
    """A square of samples around each blob's box. Each tensor is (N,side,side,K)."""

    places: Tensor  # 2
    distance: Tensor  # 1: from the box
    colours: Tensor  # 3

    @classmethod
    def around(cls, box: Tensor, thumbnail: Tensor) -> "Patches":
        steps = torch.arange(-BLOB_RING, LARGEST_BLOB + BLOB_RING, device=box.device)
        low, high = box[:, None, None].chunk(2, 3)
        places = low + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2)
        distance = torch.maximum(low - places, places - high).amax(3, keepdim=True).clamp(min=0)
        return cls(places, distance, sample(thumbnail, places))


def sample(picture: Tensor, places: Tensor) -> Tensor:
    """A (C,H,W) picture at (...,2) places, as (...,C). The border repeats."""
    last = places.new_tensor(picture.shape[:0:-1]) - 1
    grid = (2 * places / last.clamp(min=1) - 1).reshape(1, -1, 1, 2)
    values = F.grid_sample(picture[None], grid, padding_mode="border", align_corners=True)
    return values[0, :, :, 0].T.reshape(*places.shape[:-1], len(picture))


def difference(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().amax(-1, keepdim=True)


def opacity(seen: Tensor, behind: Tensor, colour: Tensor, contrast: Tensor) -> Tensor:
    """How much of a blob a pixel shows: it differs from what the other frame has behind it, and towards the blob."""
    is_alike = difference(seen, colour) < difference(behind, colour) + 0.3 * contrast
    return ((difference(seen, behind) / contrast - 0.2) / 0.4).clamp(0, 1) * is_alike


@torch.no_grad()
def find_blobs(first: Tensor, second: Tensor, background: Tensor) -> Tensor:
    """For one pair: (2,rows,columns,BLOB_CHANNELS). A blob lies in the cell of its first sample, and a cell has one."""
    flows = THUMBNAIL_CELL * background.nan_to_num()
    return torch.stack([_blobs(first[0], second[0], flows[0]), _blobs(second[0], first[0], flows[1])])


def _blobs(own: Tensor, other: Tensor, flow: Tensor) -> Tensor:
    rows, columns = flow.shape[1:]
    seeds, box, members = _small_components(_outliers(own, other, flow))
    middle = (box[:, :2] + box[:, 2:]).long() // (2 * THUMBNAIL_CELL)
    drift = flow[:, middle[:, 1], middle[:, 0]].T

    inner = sample(own, members.places)
    weights = members.is_member * difference(inner, sample(other, members.places + drift[:, None, None]))
    contrast = weights.amax((1, 2), keepdim=True).clamp(min=OUTLIER_CONTRAST)
    colour = _mean(inner, weights.square())[:, None, None]

    places, distance, seen = Patches.around(box, own)
    behind = sample(other, places + drift[:, None, None])
    cover, ring = opacity(seen, behind, colour, contrast) * (distance <= 1), (distance > 1) & (distance <= BLOB_RING)
    clutter = _mean((difference(seen, behind) / contrast).clamp(max=0.5), ring)
    camouflage = _mean(difference(seen, colour) < 0.35 * contrast, ring)
    mass = cover.sum((1, 2))
    blobs = Blobs(_mean(places, cover), mass, contrast[:, 0, 0], colour[:, 0, 0], clutter, box, camouflage, drift)

    is_kept = ((mass > 1) & (clutter < MOST_CLUTTER) & (camouflage < MOST_CAMOUFLAGE))[:, 0]
    records, cells = F.pad(torch.cat(blobs, 1), (0, 1))[is_kept], seeds[is_kept] // THUMBNAIL_CELL
    order = torch.arange(len(records), device=own.device)
    firsts = order.new_full((rows * columns,), len(records))
    firsts.scatter_reduce_(0, cells[:, 1] * columns + cells[:, 0], order, "amin")
    return F.pad(records, (0, 0, 0, 1))[firsts].view(rows, columns, BLOB_CHANNELS)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((1, 2)) / (weights.sum((1, 2)) + 1e-9)


def _outliers(own: Tensor, other: Tensor, flow: Tensor) -> Tensor:
    """The samples that lie outside the range of the 3x3 samples where the background's flow leads."""
    height, width = own.shape[1:]
    across, down = F.interpolate(flow[None].round(), scale_factor=THUMBNAIL_CELL)[0]
    x, y = across + torch.arange(width, device=own.device), down + torch.arange(height, device=own.device)[:, None]
    is_in_view = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y = x.clamp(0, width - 1).long(), y.clamp(0, height - 1).long()
    highest, lowest = F.max_pool2d(other, 3, 1, 1)[:, y, x], -F.max_pool2d(-other, 3, 1, 1)[:, y, x]
    return is_in_view & (torch.maximum(own - highest, lowest - own).amax(0) > OUTLIER_CONTRAST)


class _Members(NamedTuple):
    places: Tensor  # (N,rows,columns,2)
    is_member: Tensor  # (N,rows,columns,1)


def _small_components(mask: Tensor) -> tuple[Tensor, Tensor, _Members]:
    """The first sample and the box of each connected patch that is small but no lone sample, in reading order."""
    reach = LARGEST_BLOB
    padded = F.pad(mask, (reach, reach, 1, reach))
    height, width = mask.shape
    earlier = [padded[y : y + height, reach + x : reach + x + width] for x, y in ((-1, 1), (-1, 0), (0, 0), (1, 0))]
    seeds = (mask & ~torch.stack(earlier).any(0)).nonzero().flip(1)

    # Each seed grows within a window that is just too large for a blob.
    across, down = torch.arange(-reach, reach + 1, device=mask.device), torch.arange(-1, reach + 1, device=mask.device)
    offsets = torch.stack(torch.meshgrid(across, down, indexing="xy"), 2)
    places = seeds[:, None, None] + offsets
    window = padded[places[..., 1] + 1, places[..., 0] + reach]
    members, grown = torch.zeros_like(window), window & (offsets == 0).all(2)
    while not torch.equal(members, grown):
        members, grown = grown, window & (F.max_pool2d(grown[:, None].float(), 3, 1, 1)[:, 0] > 0)

    members = members[..., None]
    low = torch.where(members, places, seeds[:, None, None]).amin((1, 2))
    high = torch.where(members, places, seeds[:, None, None]).amax((1, 2))
    is_first = ~members.flatten(1)[:, : len(across) + reach].any(1)
    is_small = is_first & (high - low < LARGEST_BLOB).all(1) & (high > low).any(1)
    box = torch.cat([low, high], 1).float()
    return seeds[is_small], box[is_small], _Members(places[is_small].float(), members[is_small])

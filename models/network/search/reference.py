"""The wide search's inner loop in plain PyTorch, with shapes that depend only on the frame's size.

Each cell is compared with the 25x25 cells around where its flow lands. Fetching those for each cell would take
gigabytes. So the cells are put into groups that land in the same tile, and a group shares one window of keys.
"""

import torch
from torch import Tensor

from dain.models.layers import axes_of
from dain.models.network.common.tiles import TILE_CELLS, tile_windows, tiles_along
from dain.models.network.layout import DISTANCE_COST, KEY_UNIT, SEARCH_REACH, SEARCH_SHARPNESS
from dain.models.tracing import constant, without_autocast

_GROUP = 32  # cells
_SIDE = TILE_CELLS + 2 * SEARCH_REACH  # of a window
_UNIT = 1024  # Scores are divided by a power of two, so that they fit float16 and stay exact in float32.
_RULED_OUT = 100.0  # a cost beyond any score


def search_around(own: Tensor, other: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Where each key of `own` is best matched in `other`, (B,2,h,w), and that match's probability, (B,1,h,w).

    `centres` are whole cells in the frame. Of equal matches the first wins.
    """
    batch, channels, rows, columns = own.shape
    tiles = (centres / TILE_CELLS).floor()
    items = torch.arange(batch, device=own.device, dtype=torch.float32)[:, None, None]
    tile = ((items * tiles_along(rows) + tiles[:, 1]) * tiles_along(columns) + tiles[:, 0]).flatten()
    windows = tile_windows(other, SEARCH_REACH)
    seats, members = _in_groups(tile, windows.shape[0])
    queries = (own / _UNIT).permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, members.long())
    windows = windows.index_select(0, tile.index_select(0, members[::_GROUP].long()).long())
    with without_autocast(own):
        scores = (queries.reshape(-1, _GROUP, channels) @ windows).flatten(0, 1).index_select(0, seats)

    corners = TILE_CELLS * tiles - SEARCH_REACH
    along_x, along_y = _costs(corners, centres).to(scores.dtype).transpose(0, 1).reshape(2, -1, _SIDE).unbind()
    scores = (scores.reshape(-1, _SIDE, _SIDE) - along_x[:, None] - along_y[:, :, None]).flatten(1)
    places = _window_places(own).index_select(0, scores.argmax(1)).reshape(batch, rows, columns, 2)
    probability = (SEARCH_SHARPNESS * _UNIT / KEY_UNIT**2 * scores).softmax(1).amax(1).float()
    return corners + places.permute(0, 3, 1, 2), probability.reshape(batch, 1, rows, columns)


def _in_groups(tile: Tensor, tiles: int) -> tuple[Tensor, Tensor]:
    """Seats the cells so that each group is of one tile. Returns each cell's seat, and each seat's cell.

    A tile leaves spare seats only in its last group, so there is a limit to the seats. Spare ones hold cell 0.
    """
    cells = torch.arange(tile.shape[0], device=tile.device, dtype=torch.float32)
    counts = tile.new_zeros(tiles).scatter_add(0, tile.long(), torch.ones_like(tile))
    spare = _GROUP * (counts / _GROUP).ceil() - counts
    in_order, order = tile.sort()
    seats = tile.scatter(0, order, cells + (spare.cumsum(0) - spare).index_select(0, in_order.long())).long()
    return seats, tile.new_zeros(_GROUP * (tile.shape[0] // _GROUP + tiles)).scatter(0, seats, cells)


def _costs(corners: Tensor, centres: Tensor) -> Tensor:
    """For each cell, what each column and each row of its window costs, (B,2,h,w,_SIDE)."""
    places = corners[..., None] + torch.arange(_SIDE, device=corners.device, dtype=torch.float32)
    distances = (places - centres[..., None]).abs()
    counts = (distances <= SEARCH_REACH) & (places >= 0) & (places <= axes_of(centres).last[..., None])
    return torch.where(counts, DISTANCE_COST / _UNIT * distances, _RULED_OUT)


@constant
def _window_places(device: torch.device) -> Tensor:
    steps = torch.arange(_SIDE, device=device, dtype=torch.float32)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2).flatten(0, 1)

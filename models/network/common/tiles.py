"""Square tiles of cells. A tile's cells share most of their neighbours, so one matrix product compares them all."""

from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import windows

TILE_CELLS = 8  # along each side


def tiles_along(cells: int) -> int:
    return (cells + TILE_CELLS - 1) // TILE_CELLS


def tile_windows(field: Tensor, reach: int) -> Tensor:
    """Each tile of a (B,C,h,w) field with `reach` more cells all round, as (tiles,C,cells). Outside, the field is 0."""
    _, channels, rows, columns = field.shape
    right, below = (reach + TILE_CELLS * tiles_along(cells) - cells for cells in (columns, rows))
    side = TILE_CELLS + 2 * reach
    padded = F.pad(field, (reach, right, reach, below))
    squares = windows(windows(padded, 3, side, TILE_CELLS), 2, side, TILE_CELLS)
    return squares.permute(0, 2, 4, 1, 3, 5).reshape(-1, channels, side * side)

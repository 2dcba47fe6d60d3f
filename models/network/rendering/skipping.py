"""Finds the tiles that need the last two blocks. In the others, the first paths already give the picture.

Here the blocks still run everywhere, and their work on easy tiles is thrown away. Only the kernels save it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models.layers import Block, ResidualPair, warp
from dain.models.network.layout import (
    CLASH,
    CLASHES_FROM,
    EASY_NOISE,
    EASY_SHARE,
    EASY_SHARE_GROWTH,
    EASY_SHARPENING,
    EASY_STAYING,
    PIXEL_OUTPUTS,
    REGION_TILE,
    SETTING_AT,
    SHARPENING,
    STAYING_AT,
)
from dain.models.network.paths.plain import flows
from dain.models.network.rendering.pixels import haar
from dain.models.tracing import constant


class HardTiles(NamedTuple):
    """1 for the cells of each block that lie in a hard tile, and 0 for the others."""

    quarter: Tensor
    half: Tensor


def takes_a_region(block: nn.Module) -> bool:
    """A user's own modules do not."""
    return type(block) is Block and all(type(pair) is ResidualPair for pair in block.pairs)


def compare_quads(early: Tensor, late: Tensor) -> Tensor:
    """How much two warped frames differ in each quad, and how much detail they have there."""
    difference = (late - early).abs().amax(1, keepdim=True)
    difference = torch.where(F.max_pool2d(difference, 2) > CLASHES_FROM, CLASH, F.avg_pool2d(difference, 2))
    _, along_x, along_y, _ = haar(early + late)
    detail = (along_x.abs().amax(1, keepdim=True) + along_y.abs().amax(1, keepdim=True)) / 4
    return torch.cat([difference, detail], 1)


def find_hard_tiles(warped: Tensor, paths: Tensor, t: Tensor) -> HardTiles:
    """From both frames' visible colours along `paths`, which lie at a quarter of the size."""
    (rows, columns), side = paths.shape[-2:], REGION_TILE // 2
    difference, detail = F.avg_pool2d(compare_quads(*warped.chunk(2)), 2).chunk(2, 1)
    # A caption over fast motion clashes where the warps have carried it, but it must be held where it stands.
    carried = warp(torch.cat([difference, difference]), (flows(paths.detach(), t) / -4).round(), "nearest")
    difference = torch.where(torch.maximum(*carried.chunk(2)) > CLASH / 8, CLASH, difference)
    cells = F.pad(torch.cat([difference, detail], 1), (0, -columns % side, 0, -rows % side), mode="replicate")
    difference, detail = F.avg_pool2d(cells, side).chunk(2, 1)
    half = 1 - (difference <= EASY_NOISE + detail * (EASY_SHARE + EASY_SHARE_GROWTH * detail)).float()
    quarter = F.max_pool2d(F.pad(half, (0, 1, 0, 1)), 2)
    quarter, half = (F.interpolate(each, scale_factor=REGION_TILE) for each in (quarter, half))
    return HardTiles(quarter[..., :rows, :columns], half[..., : 2 * rows, : 2 * columns])


@constant
def _easy_prediction(device: torch.device) -> Tensor:
    """It corrects nothing and holds no pixel. A quad's settings are each frame's sharpening, and then its blur."""
    values = [[0.0] * PIXEL_OUTPUTS for _ in range(4)]
    for pixel, own in enumerate(values):
        own[STAYING_AT], own[SETTING_AT] = EASY_STAYING, 0.0 if pixel % 2 else 8 * (EASY_SHARPENING - SHARPENING)
    return torch.tensor(values, dtype=torch.float32, device=device).view(-1, 1, 1)


def with_easy_tiles(prediction: Tensor, hard: Tensor) -> Tensor:
    return torch.where(hard > 0, prediction, _easy_prediction(prediction))

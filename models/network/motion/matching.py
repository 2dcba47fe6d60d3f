"""The correlation of features, written into a block's input."""

from typing import Any

from torch import Tensor

from dain.models.network.common.structs import BlockInput, Size
from dain.models.network.kernels import launch, uses_tensor_cores
from dain.models.network.layout import MATCH_ROWS, WARP

_CELLS_PER_WARP = 16
_CELLS_THAT_FILL_A_CARD = 20_000  # Fewer end sooner with a warp for each row of their matches.


def match_features(own: tuple[Tensor, Tensor | None], others: Tensor, size: Size, target: BlockInput) -> None:
    """`own` holds one item's features or two, and `others` as many."""
    items = 1 if own[1] is None else 2
    fields: dict[str, Any] = {"own": own, "others": others, "size": size, "input": target}
    if not uses_tensor_cores(others.device, others.dtype):
        launch("match_features", others, (size.width, size.height * MATCH_ROWS, items), **fields)
        return
    rows_each = MATCH_ROWS if items * size.width * size.height >= _CELLS_THAT_FILL_A_CARD else 1
    extent = WARP * -(-size.width // _CELLS_PER_WARP), size.height, items * MATCH_ROWS // rows_each
    launch("match_in_warps", others, extent, **fields, rows_each=rows_each)

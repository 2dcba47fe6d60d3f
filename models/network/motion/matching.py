"""The correlation of features, written into a block's input."""

from torch import Tensor

from dain.models.network.common.structs import BlockInput, Size
from dain.models.network.kernels import launch, uses_tensor_cores
from dain.models.network.layout import MATCH_ROWS, WARP

_CELLS_PER_WARP = 16


def match_features(own: tuple[Tensor, Tensor | None], others: Tensor, size: Size, target: BlockInput) -> None:
    """`own` holds one item's features or two, and `others` as many."""
    items = 1 if own[1] is None else 2
    if uses_tensor_cores(others.device, others.dtype):
        name, extent = "match_in_warps", (WARP * -(-size.width // _CELLS_PER_WARP), size.height, items * MATCH_ROWS)
    else:
        name, extent = "match_features", (size.width, size.height * MATCH_ROWS, items)
    launch(name, others, extent, own=own, others=others, size=size, input=target)

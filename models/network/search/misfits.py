"""The wide search on our kernels (keys.h), which the plain form uses too."""

from torch import Tensor

from dain.models.network.common.structs import Size
from dain.models.network.common.worklist import Worklist
from dain.models.network.kernels import launch
from dain.models.network.layout import SEARCH_PATCH, WARP

_WARPS = 4096


def new_misfits(matches: Tensor) -> Worklist:
    return Worklist.empty(matches.shape[:3].numel(), matches.device, _WARPS)


def search_misfits(
    like: Tensor, keys: tuple[Tensor, Tensor], flows: Tensor, matches: Tensor, misfits: Worklist
) -> None:
    """Fills `matches`, (B,h,w,4), from the first two channels of `flows`. The list must be empty."""
    batch, rows, columns, channels = flows.shape
    pairs = *keys, Size(columns, rows), batch // 2
    launch(
        "find_misfits",
        like,
        (WARP * -(-columns // SEARCH_PATCH), -(-rows * SEARCH_PATCH // WARP), batch),
        keys=pairs,
        flows=flows,
        flow_channels=channels,
        matches=matches,
        misfits=misfits,
    )
    launch("search_widely", like, misfits.extent, keys=pairs, matches=matches, misfits=misfits)

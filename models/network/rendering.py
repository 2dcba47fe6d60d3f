"""From a pair's motion to the frame at time t: projection, two refinements and synthesis."""

from typing import NamedTuple

import torch
from dain.models.layers import (
    Block,
    merge_cells,
    outside,
    squash,
    warp,
)
from dain.models.network.config import NetworkSize
from dain.models.network.layout import (
    CELL,
    DEPARTURE_CLUES,
    EIGHTH_MEMORY,
    FEATURES,
    FIELD_CHANNELS,
    HOLE_CLUES,
    LOCAL_CLUES,
    MATCHES,
    PATH_CLUES,
    PIXEL_OUTPUTS,
    QUAD_CLUES,
    QUARTER_MEMORY,
    REFINEMENT_CHANNELS,
    STAYING_AT,
)
from dain.models.network.motion import PairMotion, match
from dain.models.network.paths import bilinear_logits, flows, local_clues, path_clues, project
from dain.models.network.pixels import PixelWork
from torch import Tensor, nn


class Rendering(NamedTuple):
    frame: Tensor  # still padded
    # The rest is for training: the paths at a quarter and at half the size, and plain blends along them.
    paths: list[Tensor]
    drafts: list[Tensor]
    staying: Tensor  # (B,4,H/2,W/2): each pixel's logit for staying put


class RenderStage(nn.Module):
    def __init__(self, size: NetworkSize) -> None:
        super().__init__()
        inputs = 2 * FEATURES + MATCHES + 2 * FIELD_CHANNELS + PATH_CLUES + HOLE_CLUES
        self.refine_eighth = _refinement_block(inputs, size.refine_eighth, EIGHTH_MEMORY)
        inputs = 4 * QUAD_CLUES + EIGHTH_MEMORY + PATH_CLUES
        self.refine_quarter = _refinement_block(inputs, size.refine_quarter, QUARTER_MEMORY)
        inputs = QUAD_CLUES + QUARTER_MEMORY + LOCAL_CLUES + DEPARTURE_CLUES
        self.synthesis = Block(inputs, *size.synthesis, 4 * PIXEL_OUTPUTS)

    def forward(self, motion: PairMotion, t: Tensor, pixel_work: type[PixelWork] = PixelWork) -> Rendering:
        """t is (B,1,1,1). Training passes a `pixel_work` that runs on fused kernels."""
        pixels = pixel_work(motion, t)
        eighth, holes = project(motion.fields[0], t)
        prediction = self.refine_eighth(*_feature_clues(motion, eighth, t), path_clues(eighth, t, CELL), holes)
        quarter, memory = pixels.refine(eighth, prediction, step=4)

        rough = pixels.draft(quarter, 4)
        prediction = self.refine_quarter(merge_cells(rough.quads), memory, path_clues(quarter, t, 4))
        half, memory = pixels.refine(quarter, prediction, step=1)

        close = pixels.draft(half, 2)
        prediction = self.synthesis(close.quads, memory, local_clues(half, t, 2), close.departure).float()
        staying = prediction[:, STAYING_AT::PIXEL_OUTPUTS]
        return Rendering(pixels.finish(half, prediction), [quarter, half], [rough.blend, close.blend], staying)


def _refinement_block(inputs: int, size: tuple[int, int], memory: int) -> Block:
    block = Block(inputs, *size, 4 * (REFINEMENT_CHANNELS + memory))
    assert block.head is not None and block.head.bias is not None
    with torch.no_grad():
        block.head.bias.view(4, -1)[:, :9] = bilinear_logits()
        block.head.weight.view(4, -1, size[0])[:, REFINEMENT_CHANNELS:] *= 20  # Only corrections start near zero.
    return block


def _feature_clues(motion: PairMotion, paths: Tensor, t: Tensor) -> list[Tensor]:
    """Both frames' features and motion fields, fetched along the paths."""
    paths = paths.detach()
    flow = torch.cat(flows(paths, t)) / CELL
    features = torch.cat([motion.first.features[0], motion.second.features[0]])
    features0, features1 = (warp(features, flow) * (1 - outside(flow))).to(features.dtype).chunk(2)
    field = warp(motion.fields[0], flow)
    # A path that ends on something moving differently is hidden in that frame.
    disagreement = squash(CELL * field[:, :2].detach() - torch.cat([paths[:, 0:2], -paths[:, 2:4]])) / 2
    return [features0, features1, match(features0, features1), *torch.cat([disagreement, field[:, 2:]], 1).chunk(2)]

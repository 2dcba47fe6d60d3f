"""From a pair's motion to the frame at time t: projection, two refinements and synthesis."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import (
    Block,
    Stage,
    merge_cells,
    outside,
    squash,
    upsample,
    warp,
)
from dain.models.network.config import NetworkSize
from dain.models.network.layout import (
    BLEND_INPUTS,
    CELL,
    DEPARTURE_INPUTS,
    EIGHTH_HIDDEN,
    FEATURES,
    HOLDING_INPUTS,
    HOLE_INPUTS,
    MATCHES,
    PATH_INPUTS,
    PIXEL_OUTPUTS,
    QUAD_INPUTS,
    QUARTER_HIDDEN,
    REFINEMENT_CHANNELS,
    SEARCHED_DEPTH_POWER,
    STATE_CHANNELS,
    STAYING_AT,
)
from dain.models.network.motion.plain import PairMotion, match
from dain.models.network.paths.curves import find_curvature
from dain.models.network.paths.plain import bend, bilinear_logits, blend_inputs, flows, path_inputs, project
from dain.models.network.rendering.pixels import PixelWork, finish_enlarged
from dain.models.network.rendering.skipping import find_hard_tiles, takes_a_region, with_easy_tiles


class Rendering(NamedTuple):
    frame: Tensor  # still padded
    # The rest is for training: the paths at an eighth, a quarter and half the size, and blends along the last two.
    paths: list[Tensor]
    drafts: list[Tensor]
    staying: Tensor  # (B,4,H/2,W/2): each pixel's logit for staying put


class RenderStage(Stage):
    def __init__(self, size: NetworkSize) -> None:
        super().__init__()
        self.holding, self.skipping = size.holding, size.skipping
        self.depth_power = 1 if size.search is None else SEARCHED_DEPTH_POWER
        inputs = 2 * FEATURES + MATCHES + 2 * STATE_CHANNELS + PATH_INPUTS + HOLE_INPUTS
        self.refine_eighth = _refinement_block(inputs, size.refine_eighth, EIGHTH_HIDDEN)
        inputs = 4 * QUAD_INPUTS + EIGHTH_HIDDEN + PATH_INPUTS
        self.refine_quarter = _refinement_block(inputs, size.refine_quarter, QUARTER_HIDDEN)
        inputs = QUAD_INPUTS + QUARTER_HIDDEN + BLEND_INPUTS + DEPARTURE_INPUTS + size.holding * HOLDING_INPUTS
        self.synthesis = Block(inputs, *size.synthesis, 4 * PIXEL_OUTPUTS)
        self.remember_layers(RenderStage)

    def forward(
        self,
        motion: PairMotion,
        t: Tensor,
        pixel_work: type[PixelWork] = PixelWork,
        curvature: Tensor | None = None,
        may_skip: bool = False,
    ) -> Rendering:
        """t is (B,1,1,1). Training passes a `pixel_work` on fused kernels, and the `curvature` that it knows.
        It skips nothing.

        Pictures and features are fetched along bent paths. The blocks are shown straight ones, or they would take the
        bend for an error.
        """
        pixels = pixel_work(motion, t, self.holding)
        straight, holes = project(motion.states[0], t, self.depth_power)
        eighth = straight
        if motion.before or motion.after:
            curvature = find_curvature(motion, straight, t)
        if curvature is not None:
            straight, eighth = bend(straight, curvature.expand_as(holes), t)
        fetched = _feature_inputs(motion, straight, eighth, t)
        prediction = self.refine_eighth(*fetched, path_inputs(straight, t, CELL), holes)
        quarter, hidden = pixels.refine(eighth, prediction, step=4)
        straight = quarter if curvature is None else pixels.refine(straight, prediction, step=4)[0]

        rough = pixels.draft(quarter, 4)
        hard = None
        if may_skip and self.skipping and all(map(takes_a_region, (self.refine_quarter, self.synthesis))):
            assert rough.warped is not None
            hard = find_hard_tiles(rough.warped, quarter, t)
        inputs = [merge_cells(rough.quads), hidden, path_inputs(straight, t, 4)]
        prediction = self.refine_quarter(*inputs, region=hard.quarter) if hard else self.refine_quarter(*inputs)
        half, hidden = pixels.refine(quarter, prediction, step=1)
        if hard:
            half = torch.where(F.interpolate(hard.quarter, scale_factor=2) > 0, half, upsample(quarter, 2))

        close = pixels.draft(half, 2)
        assert close.departure is not None
        inputs = [close.quads, hidden, blend_inputs(half, t, 2), close.departure, *self.holding * [close.holding]]
        if hard:
            prediction = with_easy_tiles(self.synthesis(*inputs, region=hard.half).float(), hard.half)
        else:
            prediction = self.synthesis(*inputs).float()
        if motion.originals is None:
            frame = pixels.finish(half, prediction)
        else:
            frame = finish_enlarged(motion, half, prediction, t, self.holding)
        staying = prediction[:, STAYING_AT::PIXEL_OUTPUTS]
        drafts = [each.blend for each in (rough, close) if each.blend is not None]
        return Rendering(frame, [eighth, quarter, half], drafts, staying)


def _refinement_block(inputs: int, size: tuple[int, int], hidden: int) -> Block:
    block = Block(inputs, *size, 4 * (REFINEMENT_CHANNELS + hidden))
    assert block.head is not None and block.head.bias is not None
    with torch.no_grad():
        block.head.bias.view(4, -1)[:, :9] = bilinear_logits()
        block.head.weight.view(4, -1, size[0])[:, REFINEMENT_CHANNELS:] *= 20  # Only corrections start near zero.
    return block


def _feature_inputs(motion: PairMotion, straight: Tensor, bent: Tensor, t: Tensor) -> list[Tensor]:
    """Both frames' features and motion states, fetched along the paths."""
    paths = straight.detach()
    flow = flows(bent.detach(), t) / CELL
    features = torch.cat([motion.first.features[0], motion.second.features[0]])
    features0, features1 = (warp(features, flow) * (1 - outside(flow))).to(features.dtype).chunk(2)
    state = warp(motion.states[0], flow)
    # A path that ends on something moving differently is hidden in that frame.
    disagreement = squash(CELL * state[:, :2].detach() - torch.cat([paths[:, 0:2], -paths[:, 2:4]])) / 2
    return [features0, features1, match(features0, features1), *torch.cat([disagreement, state[:, 2:]], 1).chunk(2)]

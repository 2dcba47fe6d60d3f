"""From a pair's motion to the frame at time t: refinement, synthesis and the adaptive warp."""

from typing import NamedTuple

import torch
from dain.models.config import NetworkSize
from dain.models.layers import (
    Block,
    landing_points,
    merge_cells,
    outside,
    split_cells,
    squash,
    upsample,
    visible_colour,
    warp,
)
from dain.models.motion import CELL, FEATURES, FIELD_CHANNELS, MATCHES, PairMotion, match
from dain.models.paths import (
    PATH_CLUES,
    REFINEMENT_CHANNELS,
    bilinear_logits,
    flows,
    path_clues,
    project,
    refine,
    second_frame_share,
)
from dain.models.stillness import certainly_still
from torch import Tensor, nn

import dain_ops

_QUAD_CLUES = 32
_MEMORY_QUARTER, _MEMORY_HALF = 18, 10  # channels that one block hands to the next
_SYNTHESIS_PATH_CLUES = 4
_PIXEL_OUTPUTS = 8  # velocity (2), favour, colour (3), staying put, and one of the quad's four filter settings


class Rendering(NamedTuple):
    frame: Tensor  # still padded
    # The rest is for training: paths at 1/4, 1/2 and full size, and plain blends along the first two.
    paths: list[Tensor]
    drafts: list[Tensor]


class RenderStage(nn.Module):
    def __init__(self, size: NetworkSize) -> None:
        super().__init__()
        inputs = 2 * FEATURES + MATCHES + 2 * FIELD_CHANNELS + PATH_CLUES + 2
        self.refine_eighth = _refinement_block(inputs, size.refine_eighth, _MEMORY_QUARTER)
        inputs = 4 * _QUAD_CLUES + _MEMORY_QUARTER + PATH_CLUES
        self.refine_quarter = _refinement_block(inputs, size.refine_quarter, _MEMORY_HALF)
        inputs = _QUAD_CLUES + _MEMORY_HALF + _SYNTHESIS_PATH_CLUES + 2
        self.synthesis = Block(inputs, *size.synthesis, 4 * _PIXEL_OUTPUTS)

    def forward(self, motion: PairMotion, t: Tensor) -> Rendering:
        """t is (B,1,1,1)."""
        frame0, frame1, alike = motion.first.frame, motion.second.frame, motion.stillness.alike
        eighth, holes = project(motion.fields[0], t)
        prediction = self.refine_eighth(*_feature_clues(motion, eighth, t), path_clues(eighth, t, CELL), holes)
        quarter, memory = refine(eighth, prediction, step=4)

        first_draft, colour0, colour1 = _draft(frame0, frame1, upsample(quarter, 4), t)
        quads = merge_cells(_quad_clues(colour0, colour1, alike))
        half, memory = refine(quarter, self.refine_quarter(quads, memory, path_clues(quarter, t, 4)), step=1)

        full = upsample(half, 2)
        second_draft, colour0, colour1 = _draft(frame0, frame1, full, t)
        fade = torch.lerp(frame0, frame1, t)
        departure = _departure(visible_colour(fade), colour0, colour1)
        clues = path_clues(half, t, 2)[:, :_SYNTHESIS_PATH_CLUES]
        prediction = self.synthesis(_quad_clues(colour0, colour1, alike), memory, clues, departure).float()
        frame, full = _finish(motion, fade, full, prediction, t)
        return Rendering(frame, [quarter, half, full], [first_draft, second_draft])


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


def _draft(frame0: Tensor, frame1: Tensor, paths: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    flow0, flow1 = flows(paths, t)
    warped0, warped1 = warp(frame0, flow0), warp(frame1, flow1)
    blend = torch.lerp(warped0, warped1, second_frame_share(paths, t))
    return blend, visible_colour(warped0.detach()), visible_colour(warped1.detach())


def _haar(image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each 2x2 quad's mean, slope along x, slope along y and twist."""
    a, b, c, d = image[..., ::2, ::2], image[..., ::2, 1::2], image[..., 1::2, ::2], image[..., 1::2, 1::2]
    return (a + b + c + d) / 4, (b - a + d - c) / 2, (c - a + d - b) / 2, (a - b - c + d) / 2


def _quad_clues(colour0: Tensor, colour1: Tensor, alike: Tensor) -> Tensor:
    """Describes each 2x2 quad of the two warped frames. Differences are taken here, while still in float32."""
    mean, slope_x, slope_y, twist = _haar((colour0 + colour1) / 2)
    change = _haar(colour1 - colour0)

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(1, keepdim=True)

    # One Lucas-Kanade step: how far the warps are apart across an edge, and that edge's direction.
    xx, yy = dot(slope_x, slope_x), dot(slope_y, slope_y)
    scale = 1 / (xx + yy + dot(change[0], change[0]) / 4 + 1e-4)
    shift = [2 * dot(slope_x, change[0]), 2 * dot(slope_y, change[0]), xx, yy]
    details = [squash(16 * part) for part in (slope_x, slope_y, twist, *change)]
    return torch.cat([2 * mean, *details, *(part * scale for part in shift), merge_cells(alike)], 1)


def _departure(fade: Tensor, colour0: Tensor, colour1: Tensor) -> Tensor:
    """How far each warped frame is from simply staying put, for each quad."""
    distances = torch.cat([(colour - fade).abs().sum(1, keepdim=True) for colour in (colour0, colour1)], 1)
    return squash(4 * _haar(distances)[0])


def _finish(motion: PairMotion, fade: Tensor, paths: Tensor, prediction: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    velocity, favour, colour, staying, _ = split_cells(prediction).split([2, 1, 3, 1, 1], 1)
    settings = prediction[:, _PIXEL_OUTPUTS - 1 :: _PIXEL_OUTPUTS]
    settings = nn.functional.interpolate(settings, scale_factor=2)
    paths = paths + torch.cat([velocity / 2, velocity / 2, favour], 1)
    flow0, flow1 = flows(paths, t)
    midway = 4 * t * (1 - t)
    warped0 = adaptive_warp(motion.first.frame, flow0, 0.125 + settings[:, 0] / 8, midway[:, 0] * settings[:, 1] / 8)
    warped1 = adaptive_warp(motion.second.frame, flow1, 0.125 + settings[:, 2] / 8, midway[:, 0] * settings[:, 3] / 8)
    residual = nn.functional.pad(midway * colour / 32, (0, 0, 0, 0, 0, fade.shape[1] - 3))
    moved = torch.lerp(warped0, warped1, second_frame_share(paths, t)) + residual
    # Stretched a little, so that the network can reach exactly 1.
    staying = motion.stillness.alike * (1.05 * (2 * staying - 1).sigmoid()).clamp(max=1)
    staying = torch.where(certainly_still(motion.stillness.frozen, flow0, flow1), 1, staying)
    return torch.lerp(moved, fade, staying), paths


def adaptive_warp(frame: Tensor, flow: Tensor, sharpen: Tensor, blur: Tensor) -> Tensor:
    """Samples with a 4x4 filter for each pixel: Catmull-Rom, sharpened or blurred. Its taps always sum to 1."""
    height, width = frame.shape[-2:]
    origin_x, origin_y = landing_points(torch.zeros_like(flow[:1]))
    offset_x, taps_x = _axis_filter(origin_x, flow[:, 0], width, sharpen, blur)
    offset_y, taps_y = _axis_filter(origin_y, flow[:, 1], height, sharpen, blur)
    # Landing midway between four pixels makes the op weigh all its taps by 1/4, so the filter alone decides.
    taps = 4 * (taps_y[:, :, None] * taps_x[:, None]).flatten(1, 2)
    return dain_ops.filter_interpolation(frame, torch.stack([offset_x, offset_y], 1) + 0.5, taps)


def _axis_filter(origin: Tensor, flow: Tensor, size: int, sharpen: Tensor, blur: Tensor) -> tuple[Tensor, Tensor]:
    # The op ignores a flow that leaves the frame or spans half of it.
    landing = (origin + flow.clamp(2 - size / 2, size / 2 - 2)).clamp(0, size - 1)
    corner = landing.detach().floor().clamp(max=size - 2)
    a = landing - corner
    b = 1 - a
    lobe = a * b
    taps = [
        lobe * (-b / 2 - sharpen) + blur * b,
        b + lobe * (1 - 1.5 * a + sharpen) + blur * (a - 2 * b),
        a + lobe * (1 - 1.5 * b + sharpen) + blur * (b - 2 * a),
        lobe * (-a / 2 - sharpen) + blur * a,
    ]
    return corner - origin, torch.stack(taps, 1)

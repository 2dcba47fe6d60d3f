"""The work at full size: warping the frames, describing the warps to the blocks, and the final adaptive warp."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import dain_ops
from dain.models.layers import landing_points, merge_cells, split_cells, squash, upsample, visible_colour, warp
from dain.models.network.layout import (
    COLOUR_AT,
    ENLARGED_SHARPENING,
    MASK_AT,
    PIXEL_OUTPUTS,
    SETTING_AT,
    SHARPENING,
    STAYING_AT,
)
from dain.models.network.motion.plain import Originals, PairMotion
from dain.models.network.paths.plain import flows, refine, second_frame_share
from dain.models.network.stillness.plain import Stillness, certainly_still, change_between


class Draft(NamedTuple):
    blend: Tensor
    # For each 2x2 quad of pixels. Neither carries a gradient.
    quads: Tensor
    departure: Tensor


class PixelWork:
    def __init__(self, motion: PairMotion, t: Tensor, holding: bool) -> None:
        self.holding = holding
        self._frames = motion.first.frame, motion.second.frame
        self._stillness = motion.stillness
        self._t = t

    def refine(self, paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
        return refine(paths, prediction, step)

    def draft(self, paths: Tensor, cell: int) -> Draft:
        """Warps both frames bilinearly along paths that are `cell` pixels apart."""
        t, paths = self._t, upsample(paths, cell)
        warped0, warped1 = (warp(frame, flow) for frame, flow in zip(self._frames, flows(paths, t), strict=True))
        colours = visible_colour(warped0.detach()), visible_colour(warped1.detach())
        departure = _departure(visible_colour(torch.lerp(*self._frames, t)), *colours)
        blend = torch.lerp(warped0, warped1, second_frame_share(paths, t))
        return Draft(blend, _quad_inputs(*colours, self._stillness.alike), departure)

    def finish(self, paths: Tensor, prediction: Tensor) -> Tensor:
        """The frame, from the paths and the synthesis block's prediction, both at half the size."""
        t, frames = self._t, self._frames
        paths, colour, staying = _for_each_pixel(paths, prediction)
        settings = F.interpolate(prediction[:, SETTING_AT::PIXEL_OUTPUTS], scale_factor=2) / 8
        midway = 4 * t * (1 - t)
        filters = [(SHARPENING + settings[:, at], midway[:, 0] * settings[:, at + 1]) for at in (0, 2)]
        residual = F.pad(midway * colour / 32, (0, 0, 0, 0, 0, frames[0].shape[1] - 3))
        moved = _blend(frames, paths, filters, t) + residual
        return _with_still_pixels(moved, frames, self._stillness, paths, staying, t, self.holding)


def finish_enlarged(originals: Originals, paths: Tensor, prediction: Tensor, t: Tensor, holding: bool) -> Tensor:
    """`PixelWork.finish` for frames that are larger than the copies that the network saw."""
    frames = originals.first, originals.second
    paths, _, staying = _for_each_pixel(paths, prediction)
    factor = originals.first.shape[-1] // paths.shape[-1]
    paths, staying = upsample(torch.cat([factor * paths[:, :4], paths[:, 4:]], 1), factor), upsample(staying, factor)
    moved = _blend(frames, paths, 2 * [(t.new_tensor(ENLARGED_SHARPENING), t.new_zeros(()))], t)
    return _with_still_pixels(moved, frames, originals.stillness, paths, staying, t, holding)


def _blend(frames: tuple[Tensor, Tensor], paths: Tensor, filters: list[tuple[Tensor, Tensor]], t: Tensor) -> Tensor:
    """`filters` holds each frame's sharpening and blur."""
    first, second = (
        adaptive_warp(frame, flow, *settings)
        for frame, flow, settings in zip(frames, flows(paths, t), filters, strict=True)
    )
    return torch.lerp(first, second, second_frame_share(paths, t))


def _with_still_pixels(
    moved: Tensor,
    frames: tuple[Tensor, Tensor],
    stillness: Stillness,
    paths: Tensor,
    staying: Tensor,
    t: Tensor,
    holding: bool,
) -> Tensor:
    """With `holding`, a pixel may stay although it changes. It then shows the nearer frame, as a caption should."""
    fade = torch.lerp(*frames, t)
    held = torch.lerp(_nearer(*frames, t), fade, stillness.alike) if holding else fade
    result = torch.lerp(moved, held, _share(staying) * (1.0 if holding else stillness.alike))
    return torch.where(certainly_still(stillness.frozen, *flows(paths, t)), fade, result)


def _for_each_pixel(paths: Tensor, prediction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The final paths, the colour residual and the logit for staying put."""
    starts = [MASK_AT, COLOUR_AT, STAYING_AT, SETTING_AT]
    velocity, mask_logit, colour, staying, _ = split_cells(prediction).tensor_split(starts, 1)
    return upsample(paths, 2) + torch.cat([velocity / 2, velocity / 2, mask_logit], 1), colour, staying


def _share(staying: Tensor) -> Tensor:
    # Stretched a little, so that the network can reach exactly 1.
    return (1.05 * (2 * staying - 1).sigmoid()).clamp(max=1)


def _nearer(frame0: Tensor, frame1: Tensor, t: Tensor) -> Tensor:
    return torch.where(t <= 0.5, frame0, frame1)


def holding_inputs(frame0: Tensor, frame1: Tensor, t: Tensor) -> Tensor:
    """For each quad, how much its four pixels change, and how bright they are in the nearer frame."""
    brightness = visible_colour(_nearer(frame0, frame1, t)).sum(1, keepdim=True)
    return torch.cat([merge_cells(squash(16 * change_between(frame0, frame1)) / 2), merge_cells(brightness)], 1)


def _haar(image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each 2x2 quad's mean, slope along x, slope along y and twist."""
    a, b, c, d = image[..., ::2, ::2], image[..., ::2, 1::2], image[..., 1::2, ::2], image[..., 1::2, 1::2]
    return (a + b + c + d) / 4, (b - a + d - c) / 2, (c - a + d - b) / 2, (a - b - c + d) / 2


def _quad_inputs(colour0: Tensor, colour1: Tensor, alike: Tensor) -> Tensor:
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

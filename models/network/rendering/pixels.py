"""The work at full size: warping the frames, describing the warps to the blocks, and the final adaptive warp."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import merge_cells, outside, split_cells, squash, upsample, visible_colour, warp
from dain.models.network.common.filters import adaptive_warp
from dain.models.network.layout import (
    CELL,
    COLOUR_AT,
    ENLARGED_SHARPENING,
    IN_VIEW_LOGIT,
    MASK_AT,
    PIXEL_OUTPUTS,
    SETTING_AT,
    SHARPENING,
    STAYING_AT,
)
from dain.models.network.light.plain import in_even_light
from dain.models.network.motion.plain import PairMotion
from dain.models.network.paths.plain import flows, refine, second_frame_share
from dain.models.network.stillness.plain import alikeness, certainly_still, change_between


class Draft(NamedTuple):
    blend: Tensor
    # For each 2x2 quad of pixels. None carries a gradient.
    quads: Tensor
    departure: Tensor
    holding: Tensor


def in_view_weight(overlay_velocity: Tensor | None) -> float:
    """Only a network with the dominant shifts has an overlay velocity."""
    return 0.0 if overlay_velocity is None else IN_VIEW_LOGIT


class SourcePair:
    """A pair's two frames at time t. All that is taken from them is brought into the light of that time."""

    def __init__(self, first: Tensor, second: Tensor, frozen: Tensor, motion: PairMotion, t: Tensor) -> None:
        self.frames, self._frozen, self._motion, self._t = (first, second), frozen, motion, t

    def in_even_light(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        return in_even_light(first, second, self._motion.tone_curves, self._t)

    @functools.cached_property
    def unwarped(self) -> tuple[Tensor, Tensor]:
        """What each pixel shows in both frames if it stays put, or moves with an overlay that rolls over it."""
        return self._along_overlays(warp)

    def _along_overlays(self, fetch: Callable[[Tensor, Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        own, velocity = self.in_even_light(*self.frames), self._motion.overlay_velocity
        if velocity is None:
            return own
        cell = self.frames[0].shape[-1] // velocity.shape[-1]
        velocity = F.interpolate(cell / CELL * velocity, scale_factor=cell)
        flow0, flow1 = flows(velocity.repeat(1, 2, 1, 1), self._t)
        early, late = self.in_even_light(fetch(self.frames[0], flow0), fetch(self.frames[1], flow1))
        rolls = (velocity != 0).any(1, keepdim=True)
        first, second = torch.lerp(early, late, outside(flow0)), torch.lerp(late, early, outside(flow1))
        return torch.where(rolls, first, own[0]), torch.where(rolls, second, own[1])

    def blend(self, paths: Tensor, filters: list[tuple[Tensor, Tensor]]) -> Tensor:
        """`filters` holds each frame's sharpening and blur."""
        flow0, flow1 = flows(paths, self._t)
        warped = adaptive_warp(self.frames[0], flow0, *filters[0]), adaptive_warp(self.frames[1], flow1, *filters[1])
        in_view = in_view_weight(self._motion.overlay_velocity) * (outside(flow0) - outside(flow1)).detach()
        paths = paths + F.pad(in_view, (0, 0, 0, 0, 4, 0))
        return torch.lerp(*self.in_even_light(*warped), second_frame_share(paths, self._t))

    def with_still_pixels(self, moved: Tensor, paths: Tensor, staying: Tensor, holding: bool) -> Tensor:
        """With `holding`, a pixel may stay although it changes. It then shows the nearer frame, as a caption should."""
        t, sharpen = self._t, self._t.new_tensor(SHARPENING)
        ends = self._along_overlays(lambda frame, flow: adaptive_warp(frame, flow, sharpen, 0 * sharpen))
        fade, alike = torch.lerp(*ends, t), alikeness(*ends)
        held = torch.lerp(_nearer(*ends, t), fade, alike) if holding else fade
        result = torch.lerp(moved, held, _share(staying) * (1.0 if holding else alike))
        return torch.where(certainly_still(self._frozen, *flows(paths, t)), torch.lerp(*self.frames, t), result)


class PixelWork:
    def __init__(self, motion: PairMotion, t: Tensor, holding: bool) -> None:
        self.holding, self._t = holding, t
        self._pair = SourcePair(motion.first.frame, motion.second.frame, motion.frozen, motion, t)

    def refine(self, paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
        return refine(paths, prediction, step)

    def draft(self, paths: Tensor, cell: int) -> Draft:
        """Warps both frames bilinearly along paths that are `cell` pixels apart."""
        t, pair, paths = self._t, self._pair, upsample(paths, cell)
        warped0, warped1 = pair.in_even_light(*map(warp, pair.frames, flows(paths, t)))
        colours = visible_colour(warped0.detach()), visible_colour(warped1.detach())
        departure = _departure(visible_colour(torch.lerp(*pair.unwarped, t)), *colours)
        blend = torch.lerp(warped0, warped1, second_frame_share(paths, t))
        quads = _quad_inputs(*colours, alikeness(*pair.unwarped))
        return Draft(blend, quads, departure, _holding_inputs(*pair.unwarped, t))

    def finish(self, paths: Tensor, prediction: Tensor) -> Tensor:
        """The frame, from the paths and the synthesis block's prediction, both at half the size."""
        t, pair = self._t, self._pair
        paths, colour, staying = _for_each_pixel(paths, prediction)
        settings = F.interpolate(prediction[:, SETTING_AT::PIXEL_OUTPUTS], scale_factor=2) / 8
        midway = 4 * t * (1 - t)
        filters = [(SHARPENING + settings[:, at], midway[:, 0] * settings[:, at + 1]) for at in (0, 2)]
        residual = F.pad(midway * colour / 32, (0, 0, 0, 0, 0, pair.frames[0].shape[1] - 3))
        return pair.with_still_pixels(pair.blend(paths, filters) + residual, paths, staying, self.holding)


def finish_enlarged(motion: PairMotion, paths: Tensor, prediction: Tensor, t: Tensor, holding: bool) -> Tensor:
    """`PixelWork.finish` for frames that are larger than the copies that the network saw."""
    first, second, _, frozen = motion.at_full_size()
    pair = SourcePair(first, second, frozen, motion, t)
    paths, _, staying = _for_each_pixel(paths, prediction)
    factor = first.shape[-1] // paths.shape[-1]
    paths, staying = upsample(torch.cat([factor * paths[:, :4], paths[:, 4:]], 1), factor), upsample(staying, factor)
    moved = pair.blend(paths, 2 * [(t.new_tensor(ENLARGED_SHARPENING), t.new_zeros(()))])
    return pair.with_still_pixels(moved, paths, staying, holding)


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


def _holding_inputs(first: Tensor, second: Tensor, t: Tensor) -> Tensor:
    """For each quad, how much its four unwarped pixels change, and how bright they are in the nearer frame."""
    brightness = visible_colour(_nearer(first, second, t)).sum(1, keepdim=True)
    return torch.cat([merge_cells(squash(16 * change_between(first, second)) / 2), merge_cells(brightness)], 1)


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

"""The work at full size: warping the frames, describing the warps to the blocks, and the final adaptive warp."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import merge_cells, norm, opposite, outside, split_cells, squash, upsample, visible_colour, warp
from dain.models.network.common.filters import AdaptiveWarp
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
from dain.models.network.light.plain import gains_at, in_even_light
from dain.models.network.motion.plain import PairMotion
from dain.models.network.paths.plain import flows, refine, second_frame_share
from dain.models.network.stillness.plain import alikeness, certainly_still, change_between
from dain.models.tracing import wants_gradients


class Draft(NamedTuple):
    blend: Tensor | None  # only for paths that want gradients
    # For each 2x2 quad of pixels. None carries a gradient.
    quads: Tensor
    departure: Tensor | None  # Only synthesis asks for it, which works at half the size.
    holding: Tensor
    warped: Tensor | None = None  # Both frames' visible colours. Training does without.


def in_view_weight(overlay_velocity: Tensor | None) -> float:
    """Only a network with the dominant shifts has an overlay velocity."""
    return 0.0 if overlay_velocity is None else IN_VIEW_LOGIT


class SourcePair:
    """A pair's two frames at time t. All that is taken from them is brought into the light of that time.

    Batches of pictures and flows hold the first frame's, and then the second's.
    """

    def __init__(
        self, first: Tensor, second: Tensor, frozen: Tensor, motion: PairMotion, t: Tensor, scale: int = 1
    ) -> None:
        """The frames are `scale` times as large as the network saw them."""
        self.frames, self._frozen, self._motion, self._t = torch.cat([first, second]), frozen, motion, t
        curves = motion.tone_curves if motion.light_changes else None
        self._gains = None if curves is None else gains_at(curves, t, first.shape[1])
        self._rolls: tuple[Tensor, Tensor] | None = None
        if (velocity := motion.overlay_velocity) is not None and motion.overlay_rolls:
            flow = F.interpolate(flows(scale * velocity.repeat(1, 2, 1, 1), t), scale_factor=scale * CELL)
            self._rolls = flow, outside(flow)

    def in_even_light(self, pictures: Tensor) -> Tensor:
        return pictures if self._gains is None else in_even_light(pictures, self._gains)

    def unwarped(self, fetch: Callable[[Tensor], Tensor]) -> tuple[Tensor, ...]:
        """What each pixel shows in both frames if it stays put, or moves with an overlay that rolls over it."""
        if self._rolls is None:
            return self.in_even_light(self.frames).chunk(2)
        flow, lost = self._rolls
        ends = self.in_even_light(fetch(flow))
        return torch.lerp(ends, opposite(ends), lost).chunk(2)

    def finish(
        self,
        paths: Tensor,
        filters: tuple[Tensor | float, ...],
        residual: Tensor | None,
        staying: Tensor,
        holding: bool,
    ) -> Tensor:
        """Blends the adaptive warps, whose sharpening and blur are `filters`, and then keeps the still pixels.

        With `holding`, a pixel may stay although it changes. It then shows the nearer frame, as a caption should.
        """
        t, flow, adaptive_warp = self._t, flows(paths, self._t), AdaptiveWarp(self.frames)
        in_view = in_view_weight(self._motion.overlay_velocity) * torch.sub(*outside(flow.detach()).chunk(2))
        warped = self.in_even_light(adaptive_warp(flow, *filters)).chunk(2)
        moved = torch.lerp(warped[0], warped[1], second_frame_share(paths[:, 4:] + in_view, t))

        early, late = self.unwarped(lambda roll: adaptive_warp(roll, SHARPENING, 0.0))
        fade, alike = torch.lerp(early, late, t), alikeness(early, late)
        held = torch.lerp(_nearer(early, late, t), fade, alike) if holding else fade
        share = _share(staying) if holding else _share(staying) * alike
        result = torch.lerp(moved if residual is None else moved + residual, held, share)
        first, second = self.frames.chunk(2)
        return torch.where(certainly_still(self._frozen, flow), torch.lerp(first, second, t), result)


class PixelWork:
    def __init__(self, motion: PairMotion, t: Tensor, holding: bool) -> None:
        self.holding, self._t = holding, t
        pair = self._pair = SourcePair(motion.first.frame, motion.second.frame, motion.frozen, motion, t)
        with torch.no_grad():
            early, late = pair.unwarped(lambda roll: warp(pair.frames, roll))
            self._fade, self._alike = visible_colour(torch.lerp(early, late, t)), merge_cells(alikeness(early, late))
            self._holding_inputs = _holding_inputs(early, late, t)

    def refine(self, paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
        return refine(paths, prediction, step)

    def draft(self, paths: Tensor, cell: int) -> Draft:
        """Warps both frames bilinearly along paths that are `cell` pixels apart."""
        t, pair, blend = self._t, self._pair, None
        warped = pair.in_even_light(warp(pair.frames, upsample(flows(paths, t), cell)))
        if wants_gradients() and paths.requires_grad:
            early, late = warped.chunk(2)
            blend = torch.lerp(early, late, second_frame_share(upsample(paths[:, 4:], cell), t))
        warped = visible_colour(warped.detach())
        early, late = warped.chunk(2)
        departure = _departure(self._fade, early, late) if cell == 2 else None
        return Draft(blend, _quad_inputs(early, late, self._alike), departure, self._holding_inputs, warped)

    def finish(self, paths: Tensor, prediction: Tensor) -> Tensor:
        """The frame, from the paths and the synthesis block's prediction, both at half the size."""
        paths, colour, staying = _for_each_pixel(paths, prediction)
        sharpen, blur = (torch.cat(prediction[:, SETTING_AT::PIXEL_OUTPUTS].chunk(2, 1)) / 8).chunk(2, 1)
        midway = 4 * self._t * (1 - self._t)
        filters = (
            F.interpolate(each, scale_factor=2) for each in (SHARPENING + sharpen, midway.repeat(2, 1, 1, 1) * blur)
        )
        residual = midway / 32 * colour
        if self._pair.frames.shape[1] > 3:
            residual = F.pad(residual, (0, 0, 0, 0, 0, 1))
        return self._pair.finish(paths, tuple(filters), residual, staying, self.holding)


def finish_enlarged(motion: PairMotion, paths: Tensor, prediction: Tensor, t: Tensor, holding: bool) -> Tensor:
    """`PixelWork.finish` for frames that are larger than the copies that the network saw."""
    first, second, _, frozen = motion.at_full_size()
    paths, _, staying = _for_each_pixel(paths, prediction)
    factor = first.shape[-1] // paths.shape[-1]
    paths, staying = upsample(torch.cat([factor * paths[:, :4], paths[:, 4:]], 1), factor), upsample(staying, factor)
    pair = SourcePair(first, second, frozen, motion, t, factor)
    return pair.finish(paths, (ENLARGED_SHARPENING, 0.0), None, staying, holding)


def _for_each_pixel(paths: Tensor, prediction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The final paths, the colour residual and the logit for staying put."""
    pixels = split_cells(prediction)
    velocity = pixels[:, :MASK_AT] / 2
    paths = upsample(paths, 2) + torch.cat([velocity, velocity, pixels[:, MASK_AT:COLOUR_AT]], 1)
    return paths, pixels[:, COLOUR_AT:STAYING_AT], pixels[:, STAYING_AT:SETTING_AT]


def _share(staying: Tensor) -> Tensor:
    # Stretched a little, so that the network can reach exactly 1.
    return (1.05 * (2 * staying - 1).sigmoid()).clamp(max=1)


def _nearer(frame0: Tensor, frame1: Tensor, t: Tensor) -> Tensor:
    return torch.where(t <= 0.5, frame0, frame1)


def _holding_inputs(first: Tensor, second: Tensor, t: Tensor) -> Tensor:
    """For each quad, how much its four unwarped pixels change, and how bright they are in the nearer frame."""
    brightness = visible_colour(_nearer(first, second, t)).sum(1, keepdim=True)
    return torch.cat([merge_cells(squash(16 * change_between(first, second)) / 2), merge_cells(brightness)], 1)


def haar(image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each 2x2 quad's sum, and its differences along x, along y and along both."""
    upper, lower = image[:, :, ::2], image[:, :, 1::2]
    sums, falls = upper + lower, lower - upper
    (a, b), (c, d) = ((each[..., ::2], each[..., 1::2]) for each in (sums, falls))
    return a + b, b - a, c + d, d - c


def _quad_inputs(colour0: Tensor, colour1: Tensor, alike: Tensor) -> Tensor:
    """Describes each 2x2 quad of the two warped frames. Differences are taken here, while still in float32."""
    # All but the total are four times the slopes and twist of the mean picture, and of the change and its mean.
    total, along_x, along_y, twist = haar(colour0 + colour1)
    change, *of_change = haar(2 * (colour1 - colour0))
    change = change / 2

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(1, keepdim=True)

    # One Lucas-Kanade step: how far the warps are apart across an edge, and that edge's direction.
    xx, yy = dot(along_x, along_x), dot(along_y, along_y)
    shift = torch.cat([2 * dot(along_x, change), 2 * dot(along_y, change), xx, yy], 1)
    shift = shift / (xx + yy + dot(change, change) / 4 + 16e-4)
    details = squash(4 * torch.cat([along_x, along_y, twist, change, *of_change], 1))
    return torch.cat([total / 4, details, shift, alike], 1)


def _departure(fade: Tensor, colour0: Tensor, colour1: Tensor) -> Tensor:
    """How far each warped frame is from simply staying put, for each quad."""
    distances = [norm(colour - fade, 1) for colour in (colour0, colour1)]
    return squash(4 * F.avg_pool2d(torch.cat(distances, 1), 2))

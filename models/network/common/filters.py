"""The adaptive warp.

Its 4x4 filter is Catmull-Rom, sharpened or blurred, and its taps always sum to 1. Along each axis that is linear
interpolation, plus some of the picture's second difference: read at the point itself, and midway between the two
pixels on either side of it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

import dain_ops
from dain.models.layers import axes_of, landing, sample, sampling_grid
from dain.models.network.kernels import may_launch


class AdaptiveWarp:
    """Samples one batch of frames with a filter for each pixel."""

    def __init__(self, frames: Tensor) -> None:
        self._frames, self._on_kernels = frames, may_launch(frames)
        if not self._on_kernels:
            along_x = _second_difference(frames, 3)
            self._differences = along_x, _second_difference(frames, 2), _second_difference(along_x, 2)

    def __call__(self, flow: Tensor, sharpen: Tensor | float, blur: Tensor | float) -> Tensor:
        last = axes_of(flow).last
        # FilterInterpolation ignores a flow that leaves the frame or spans half of it.
        points = landing(flow.clamp(1.5 - last / 2, last / 2 - 1.5)).clamp(0 * last, last)
        corner = points.detach().floor().minimum(last - 1)
        a = points - corner
        at_point, midway = _curvatures(a, sharpen, blur)
        if self._on_kernels:
            return self._by_taps(corner, a, at_point, midway)
        return self._by_samples(flow, points, corner + 0.5, at_point, midway)

    def _by_taps(self, corner: Tensor, a: Tensor, at_point: Tensor, midway: Tensor) -> Tensor:
        taps_x, taps_y = torch.stack(_taps(a, at_point, midway), 2).unbind(1)
        # Landing midway between four pixels makes the op weigh all its taps by 1/4, so the filter alone decides.
        taps = 4 * (taps_y[:, :, None] * taps_x[:, None]).flatten(1, 2)
        return dain_ops.filter_interpolation(self._frames, 0.5 - landing(-corner), taps)

    def _by_samples(self, flow: Tensor, points: Tensor, middles: Tensor, at_point: Tensor, midway: Tensor) -> Tensor:
        """Nine bilinear samples in place of sixteen taps, and no tensor that is larger than the frames."""
        frames, (along_x, along_y, along_both) = self._frames, self._differences
        point, middle = sampling_grid(frames, points), sampling_grid(frames, middles)
        middle_x, middle_y = (_with_y_of(*pair) for pair in ((middle, point), (point, middle)))
        (at_x, at_y), (midway_x, midway_y) = at_point.chunk(2, 1), midway.chunk(2, 1)

        def filtered_along_x(sampled: Tensor, differences: Tensor, grid: Tensor, midway_grid: Tensor) -> Tensor:
            return sampled.addcmul(at_x, sample(differences, grid)).addcmul(midway_x, sample(differences, midway_grid))

        # grid_sample rounds its coordinates, and t = 0 and t = 1 must return the frames exactly.
        linear = torch.where(flow.abs().amax(1, keepdim=True) == 0, frames, sample(frames, point))
        return (
            filtered_along_x(linear, along_x, point, middle_x)
            .addcmul(at_y, filtered_along_x(sample(along_y, point), along_both, point, middle_x))
            .addcmul(midway_y, filtered_along_x(sample(along_y, middle_y), along_both, middle_y, middle))
        )


def filtered_at(frames: Tensor, items: Tensor, points: Tensor, sharpen: float) -> Tensor:
    """The same filter at (N,P,2) points of (N,1,1) items of the batch, as (N,P,C). It costs no whole frame."""
    last = axes_of(frames).last.flatten()
    points = points.nan_to_num().clamp(0 * last, last)
    corner = points.floor()
    a = points - corner
    taps_x, taps_y = torch.stack(_taps(a, *_curvatures(a, sharpen, 0)), 3).unbind(2)
    x, y = (
        (corner[..., None] + torch.arange(-1, 3, device=a.device)).clamp(min=0).minimum(last[:, None]).long().unbind(2)
    )
    pixels = frames.movedim(1, 3)[items[..., None], y[..., None], x[:, :, None]]
    return (pixels * (taps_y[..., None] * taps_x[:, :, None])[..., None]).sum((2, 3))


def _curvatures(a: Tensor, sharpen: Tensor | float, blur: Tensor | float) -> tuple[Tensor, Tensor]:
    """The weights of the second difference at the point and midway, for a point that lies `a` beyond a pixel."""
    lobe = a * (1 - a)
    return blur - lobe / 2, -2 * sharpen * lobe


def _taps(a: Tensor, at_point: Tensor, midway: Tensor) -> list[Tensor]:
    low, high = at_point * (1 - a) + midway / 2, at_point * a + midway / 2
    return [low, 1 - a - 2 * low + high, a + low - 2 * high, high]


def _with_y_of(grid: Tensor, other: Tensor) -> Tensor:
    return torch.stack([grid[..., 0], other[..., 1]], 1).permute(0, 2, 3, 1)


def _second_difference(image: Tensor, axis: int) -> Tensor:
    padded = F.pad(image, (1, 1, 0, 0) if axis == 3 else (0, 0, 1, 1), mode="replicate")
    side = image.shape[axis]
    return torch.add(padded.narrow(axis, 0, side) + padded.narrow(axis, 2, side), image, alpha=-2)

"""Pictures of linear light, as EXR holds them. The network sees them through a curve, which is undone afterwards.

The curve is close to sRGB's from black to white. Beyond that it is a logarithm, and it is mirrored below zero, so no
value is lost.
"""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from dain.media.picture import PictureFormat
from dain.pipeline.footage import Planes
from dain.pipeline.steps import Moment

from .conversion import ColourConverter

_TOE, _GAIN = 0.05, 0.25  # Middle grey becomes 0.5, white 0.92, and 12 becomes 1.54.
_LARGEST_HALF, _LARGEST = 65504.0, 1e30
_THUMBNAIL_PEAK = 1.25
# A new pixel is clamped to the range of the source pixels near it. For that, the picture's longer side is divided into
# _CELLS cells, and "near" means within _REACH_CELLS of them.
_REACH_CELLS, _CELLS = 2, 16


def _curved(light: Tensor) -> Tensor:
    return (light.clamp(-_LARGEST, _LARGEST) / _TOE).asinh() * _GAIN


def _light(values: Tensor) -> Tensor:
    return ((values / _GAIN).sinh() * _TOE).clamp(-_LARGEST, _LARGEST)


def _for_network(planes: Tensor) -> Tensor:
    """Takes (C,H,W). A renderer's NaN or infinity gets the mean of its finite neighbours, so that it cannot spread."""
    finite, plain = planes.isfinite(), planes.nan_to_num(0, _LARGEST_HALF, 0)
    values = torch.cat([_curved(plain[:3]), plain[3:].clamp(0, 1)])
    total, count = (avg_pool2d(part, 3, 1, 1) for part in (values * finite, finite.float()))
    return values.where(finite | (count == 0), total / count)


class LinearColourConverter(ColourConverter):
    def to_rgb(self, packed: Tensor, rgb: Tensor) -> None:
        self._check(packed, rgb)
        planes = _for_network(packed.view(torch.float32).view(-1, *rgb.shape[2:]))
        rgb[0] = planes if len(planes) == 1 else torch.cat([planes[2:3], planes[:2], planes[3:]])

    def to_planes(self, rgb: Tensor, packed: Tensor, fault: Tensor) -> None:
        self._check(packed, rgb)
        fault.copy_(rgb.sum())
        planes, light = packed.view(torch.float32).view(-1, *rgb.shape[2:]), _light(rgb[0, :3])
        planes[:] = light.mean(0) if len(planes) == 1 else torch.cat([light[1:], light[:1], rgb[0, 3:]])


def colours_of(picture: PictureFormat, device: torch.device) -> ColourConverter:
    return (LinearColourConverter if picture.is_linear else ColourConverter)(picture, device)


class LinearExposure:
    """Like `Exposure`. EXR's light is already multiplied by alpha."""

    def __init__(self) -> None:
        self._sum: Tensor | int = 0

    def add(self, rgb: Tensor, weight: float) -> None:
        self._sum = self._sum + torch.cat([_light(rgb[:, :3]), rgb[:, 3:]], dim=1) * weight

    def picture(self) -> Tensor:
        assert isinstance(self._sum, Tensor), "nothing was added"
        return torch.cat([_curved(self._sum[:, :3]), self._sum[:, 3:]], dim=1)


class LinearPlanes(Planes):
    def _for_thumbnail(self) -> Sequence[np.ndarray]:
        planes = torch.from_numpy(np.stack(self.arrays)).nan_to_num(0, _LARGEST_HALF, 0)
        return list(torch.cat([_curved(planes[:3]) / _THUMBNAIL_PEAK, planes[3:]]).clamp(0, 1).numpy())

    @functools.cached_property
    def bounds(self) -> list[np.ndarray]:
        """The least and the greatest value within reach of each cell, as two (C,rows,columns) arrays."""
        return [np.stack([_extreme_nearby(plane, pick) for plane in self.arrays]) for pick in (np.fmin, np.fmax)]


def planes_of(picture: PictureFormat) -> type[Planes]:
    return LinearPlanes if picture.is_linear else Planes


def _cell_side(plane: np.ndarray) -> int:
    return -(-max(plane.shape) // _CELLS)


def _extreme_nearby(plane: np.ndarray, pick: np.ufunc) -> np.ndarray:
    cells = plane
    for axis in (1, 0):
        cells = pick.reduceat(cells, range(0, plane.shape[axis], _cell_side(plane)), axis)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(cells, _REACH_CELLS, "edge"), (2 * _REACH_CELLS + 1,) * 2)
    return pick.reduce(around, axis=(2, 3))


def keep_within(planes: Sequence[np.ndarray], moments: Iterable[Moment]) -> None:
    """Clamps a new frame to the range of the source pixels nearby.

    Sharp resampling rings a little at an edge. Once the logarithm is undone, that ring could be half as strong as the
    highlight beside it.
    """
    sources = {frame.picture for window, *_ in moments for frame in (window.first, window.second) if frame}
    lows, highs = zip(*(source.bounds for source in sources if isinstance(source, LinearPlanes)), strict=True)
    for plane, low, high in zip(planes, np.fmin.reduce(lows), np.fmax.reduce(highs), strict=True):
        rows, columns = (np.arange(length) // _cell_side(plane) for length in plane.shape)
        for pick, cells in ((np.fmax, low), (np.fmin, high)):
            pick(plane, np.where(np.isfinite(cells), cells, np.nan)[:, columns][rows], out=plane)

"""Converts pictures from one set of primaries and one transfer function to another, with tone mapping."""

import dataclasses
import functools
import math
from typing import NamedTuple

import av
import numpy as np
import torch
from torch import Tensor

from .picture import BT709, FULL_RANGE, HDR_TRANSFERS, HLG, RGB_MATRIX, UNSPECIFIED, Layout, PictureFormat
from .planes import FilterChain, new_frame, plane_views, scaling
from .transfer_functions import curve_of

Chromaticities = tuple[float, ...]  # The x and y of red, green, blue and white.

_D65 = (0.3127, 0.3290)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
# By H.273 code.
CHROMATICITIES: dict[int, Chromaticities] = {
    BT709: (0.640, 0.330, 0.300, 0.600, 0.150, 0.060, *_D65),
    5: (0.640, 0.330, 0.290, 0.600, 0.150, 0.060, *_D65),  # PAL
    **dict.fromkeys((6, 7), (0.630, 0.340, 0.310, 0.595, 0.155, 0.070, *_D65)),  # NTSC
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, *_D65),  # BT.2020
    11: (*_P3, 0.314, 0.351),
    12: (*_P3, *_D65),
}
WIDE_PRIMARIES = (9, 11, 12)

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_GBR = [1, 2, 0]
_WORD_PEAK = 65535
_SDR_GAMMA = 2.4  # ITU-R BT.1886.
_HLG_GAMMA, _HLG_LUMA = 1.2, (0.2627, 0.6780, 0.0593)  # ITU-R BT.2100, for a display of 1,000 cd/m².
_KNEE = 0.5  # Tone mapping leaves light below this share of white as it is.
_DARKEST = 1e-8
_PIXELS_AT_ONCE = 2**17  # The many steps in between then stay in the cache.


class ColourSpace(NamedTuple):
    """Primaries and a transfer function. Displays show all SDR transfers alike, so those count as BT.709's."""

    primaries: int
    transfer: int

    @classmethod
    def of(cls, picture: PictureFormat) -> "ColourSpace":
        primaries = picture.primaries if picture.primaries in CHROMATICITIES else UNSPECIFIED
        return cls(primaries, picture.transfer if picture.transfer in HDR_TRANSFERS else BT709)

    @property
    def chromaticities(self) -> Chromaticities:
        return CHROMATICITIES.get(self.primaries, CHROMATICITIES[9 if self.transfer in HDR_TRANSFERS else BT709])

    def looks_like(self, other: "ColourSpace") -> bool:
        """Untagged primaries may be any of the narrow ones."""
        both = {self.primaries, other.primaries}
        may_be_equal = UNSPECIFIED in both and not both & set(WIDE_PRIMARIES)
        return self.transfer == other.transfer and (may_be_equal or self.chromaticities == other.chromaticities)


def gamut_matrix(source: Chromaticities, target: Chromaticities) -> Tensor:
    """From linear RGB to linear RGB. White stays white, by Bradford's adaptation."""
    from_source, from_target = (_BRADFORD @ _rgb_to_xyz(points) for points in (source, target))
    adaptation = np.diag(from_target.sum(axis=1) / from_source.sum(axis=1))
    return torch.from_numpy(np.linalg.solve(from_target, adaptation @ from_source)).float()


def apply_matrix(matrix: Tensor, planes: Tensor) -> Tensor:
    """Applies an RGB matrix to planes in FFmpeg's order, which is green, blue, red."""
    return torch.tensordot(matrix[_GBR][:, _GBR], planes, dims=1)


def _rgb_to_xyz(points: Chromaticities) -> np.ndarray:
    x, y = np.reshape(points, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3] / y[3])


def as_rgb16(picture: PictureFormat, space: ColourSpace) -> PictureFormat:
    """The format that a `ColourConverter` gives."""
    return dataclasses.replace(
        picture,
        layout=Layout("rgb", 16, alpha=picture.layout.alpha),
        matrix=RGB_MATRIX,
        range=FULL_RANGE,
        primaries=space.primaries,
        transfer=space.transfer,
        chroma_location="unspecified",
        mastering_display=None,
        light_level=None,
    )


class ColourConverter:
    """Diffuse white stays diffuse white, as ITU-R BT.2408 has it. On the way to SDR, highlights roll off softly."""

    def __init__(self, source: PictureFormat, target: ColourSpace) -> None:
        self._source, self._from, self._to = source, ColourSpace.of(source), target
        self._matrix = gamut_matrix(self._from.chromaticities, target.chromaticities)
        self._chain: FilterChain | None = None
        self.picture = as_rgb16(source, target)

    def convert(self, frame: av.VideoFrame) -> av.VideoFrame:
        layout = self.picture.layout
        self._chain = self._chain or FilterChain(frame, scaling(self._source, self.picture, layout.name))
        (rgb,) = self._chain.process(frame)
        converted = new_frame(self.picture, plane_views(rgb, layout))
        targets = plane_views(converted, layout)[:3]
        rows = math.ceil(_PIXELS_AT_ONCE / frame.width)
        for band in (slice(top, top + rows) for top in range(0, frame.height, rows)):
            light = _light_table(self._from.transfer).take([plane[band] for plane in targets])
            values = self._convert_light(torch.from_numpy(light))
            for plane, words in zip(targets, (values * _WORD_PEAK).round().numpy(), strict=True):
                plane[band] = words
        converted.pts = frame.pts
        return converted

    def convert_values(self, values: Tensor) -> Tensor:
        """For green, blue and red planes of any size, in 0..1."""
        return self._convert_light(_to_light(values, self._from.transfer))

    def _convert_light(self, light: Tensor) -> Tensor:
        if self._from.transfer == HLG:  # Its light is the scene's, and a display adds this.
            light = light * _luminance(light) ** (_HLG_GAMMA - 1)
        light = apply_matrix(self._matrix, light).clamp(min=0)
        if self._from.transfer in HDR_TRANSFERS and self._to.transfer not in HDR_TRANSFERS:
            light = _tone_mapped(light)
        return _from_display_light(light, self._to.transfer).clamp(0, 1)


def _to_light(values: Tensor, transfer: int) -> Tensor:
    """Diffuse white is 1."""
    if transfer not in HDR_TRANSFERS:
        return values**_SDR_GAMMA
    return curve_of(transfer).to_light(values) / curve_of(transfer).white


@functools.cache
def _light_table(transfer: int) -> np.ndarray:
    """Looking a sample up is far quicker than the curve's powers."""
    return _to_light(torch.arange(_WORD_PEAK + 1, device="cpu") / _WORD_PEAK, transfer).numpy()


def _from_display_light(light: Tensor, transfer: int) -> Tensor:
    if transfer not in HDR_TRANSFERS:
        return light ** (1 / _SDR_GAMMA)
    light = light * _luminance(light) ** (1 / _HLG_GAMMA - 1) if transfer == HLG else light
    return curve_of(transfer).from_light(light * curve_of(transfer).white)


def _luminance(light: Tensor) -> Tensor:
    return torch.tensordot(torch.tensor(_HLG_LUMA)[_GBR], light, dims=1).clamp(min=_DARKEST)


def _tone_mapped(light: Tensor) -> Tensor:
    """Reinhard's curve above the knee, on the brightest channel, so that hues stay."""
    brightest = light.amax(dim=0).clamp(min=_KNEE)
    excess, room = brightest - _KNEE, 1 - _KNEE
    return light * ((_KNEE + room * excess / (excess + room)) / brightest)

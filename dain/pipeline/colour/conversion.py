"""Raw planes to the network's RGB and back, on the device.

Chroma goes up bilinearly, and down by the filter that exactly undoes that. Nothing is clamped on the way in. So a
pixel that the network leaves alone comes back as the very samples it was, and new frames match their neighbours.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dain.media.picture import PictureFormat
from dain.pipeline.copies import PackedPlanes
from dain.pipeline.kernels import LIBRARY

_TO_RGB = {size: LIBRARY.kernel("colour/conversion.cpp", f"planes_to_rgb_{size}") for size in (1, 2, 4)}
_TO_PLANES = {size: LIBRARY.kernel("colour/conversion.cpp", f"rgb_to_planes_{size}") for size in (1, 2, 4)}

# The shares of red and blue in luma, by H.273 matrix code. Codes not listed are BT.2020 or kin to it.
_LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 5: (0.299, 0.114), 6: (0.299, 0.114), 7: (0.212, 0.087)}
_BT2020_SHARES = (0.2627, 0.0593)
_YCGCO = 8
_DOWN_TAPS = 5


class Taps(NamedTuple):
    """Along one axis, sample i is the sum over k of weights[i, k] * source[indices[i, k]]."""

    indices: Tensor
    weights: Tensor


def rgb_to_samples(picture: PictureFormat) -> np.ndarray:
    """The 4x4 affine matrix from RGB in 0..1 to the values in the first three planes."""
    layout = picture.layout
    step = 1 / 256 if layout.depth == 32 else 2 ** (layout.depth - 8)
    black, luma_gain, chroma_gain = 0.0, float(layout.peak), float(layout.peak)
    if not picture.full_range:
        black, luma_gain, chroma_gain = 16 * step, 219 * step, 224 * step
    if layout.family == "rgb":
        rows, gains, offsets = np.eye(3)[[1, 2, 0]], [luma_gain] * 3, [black] * 3
    else:
        red, blue = _LUMA_SHARES.get(picture.likely_matrix, _BT2020_SHARES)
        luma = np.array([red, 1 - red - blue, blue])
        rows = np.array([luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)])
        if picture.matrix == _YCGCO:
            rows = np.array([[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0, -0.5]])
        neutral = 0 if layout.family == "gray" else 128 * step
        gains, offsets = [luma_gain, chroma_gain, chroma_gain], [black, neutral, neutral]
    return np.vstack([np.column_stack([rows * np.array(gains)[:, None], offsets]), [0, 0, 0, 1]])


def _up_taps(length: int, shift: int, cosited: bool) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.arange(length)
    place = (pixels / 2 - (0 if cosited else 0.25)) if shift == 1 else pixels >> shift
    low = np.floor(place)
    indices = np.column_stack([low, low + 1]).clip(0, (length - 1) >> shift)
    return indices, np.column_stack([low + 1 - place, place - low])


def _down_taps(length: int, shift: int, cosited: bool) -> tuple[np.ndarray, np.ndarray]:
    starts = np.arange(0, length, 1 << shift)
    if shift != 1:
        first, kernel = 0, np.pad(np.full(1 << shift, 0.5**shift), (0, _DOWN_TAPS - (1 << shift)))
    elif cosited:
        first, kernel = -2, np.array([-1, 2, 6, 2, -1]) / 8
    else:
        first, kernel = -1, np.array([-1, 3, 3, -1, 0]) / 4
    indices, weights = starts[:, None] + first + np.arange(_DOWN_TAPS), np.tile(kernel, (len(starts), 1))
    if shift == 1 and cosited:
        indices = length - 1 - np.abs(length - 1 - np.abs(indices))
    elif shift == 1 and length % 2:
        weights[-1] = [-0.5, 1.5, 0, 0, 0]  # The last sample's second pixel lies outside the frame.
    return indices.clip(0, length - 1), weights


def _resample(planes: Tensor, columns: Taps, rows: Taps) -> Tensor:
    def along(values: Tensor, taps: Taps) -> Tensor:
        total = values[..., taps.indices[:, 0]] * taps.weights[:, 0]
        for tap in range(1, taps.indices.shape[1]):
            total += values[..., taps.indices[:, tap]] * taps.weights[:, tap]
        return total

    return along(along(planes, columns).mT, rows).mT


def _mix(matrix: Tensor, planes: Tensor) -> Tensor:
    # Not a matrix product, which a GPU may run at reduced precision.
    red, green, blue, offset = matrix.T[..., None, None]
    return red * planes[0] + green * planes[1] + blue * planes[2] + offset


class ColourConverter:
    """Converts frames of one format on one device. `packed` is a flat uint8 tensor: the planes without padding."""

    def __init__(self, picture: PictureFormat, device: torch.device) -> None:
        self._picture = picture
        self._native = LIBRARY.is_native(device)
        self._columns = 1 if device.type == "cpu" else picture.width  # A CPU kernel does a whole row at a call.
        self._sample_bytes = picture.layout.dtype.itemsize
        self._shapes = picture.plane_shapes
        self._areas = [math.prod(shape) for shape in self._shapes]
        self._chroma_shape = (0, 0) if picture.layout.family == "gray" else picture.plane_shapes[1]
        self.packed_bytes = sum(self._areas) * self._sample_bytes
        self.rgb_shape = (1, 3 + picture.layout.alpha, picture.height, picture.width)

        def on_device(values: np.ndarray, dtype: type) -> Tensor:
            return torch.from_numpy(np.ascontiguousarray(values, dtype)).to(device)

        forward = rgb_to_samples(picture)
        self._to_samples = on_device(forward[:3], np.float32)
        self._to_rgb = on_device(np.linalg.inv(forward)[:3], np.float32)
        location, (across, down) = picture.chroma_location, picture.layout.chroma_shift
        cosited_across = location.endswith("left") or location == "unspecified"
        axes = [(picture.width, across, cosited_across), (picture.height, down, location.startswith("top"))]
        self._up, self._down = (
            [Taps(on_device(indices, np.int32), on_device(weights, np.float32)) for indices, weights in tables]
            for tables in ([_up_taps(*axis) for axis in axes], [_down_taps(*axis) for axis in axes])
        )
        sizes = (picture.width, picture.height, *self._chroma_shape[::-1])
        self._up_geometry, self._down_geometry = (
            (*columns, *rows, *sizes, int(picture.layout.alpha), picture.layout.peak)
            for columns, rows in (self._up, self._down)
        )

    def planes(self, packed: np.ndarray) -> list[np.ndarray]:
        """Views of a packed frame in host memory."""
        return PackedPlanes(packed, self._shapes, self._picture.layout.dtype)

    def to_rgb(self, packed: Tensor, rgb: Tensor) -> None:
        """Fills `rgb`."""
        self._check(packed, rgb)
        if self._native:
            extent = (self._columns, self._picture.height, 1)
            _TO_RGB[self._sample_bytes](rgb, extent, packed, rgb, self._to_rgb, *self._up_geometry)
        else:
            rgb.copy_(self._reference_to_rgb(packed))

    def to_planes(self, rgb: Tensor, packed: Tensor, fault: Tensor) -> None:
        """Fills `packed`. `fault` is one finite float32, and stays finite only if all of `rgb` is."""
        self._check(packed, rgb)
        if self._native:
            extent = (self._columns, self._picture.height + self._chroma_shape[0], 1)
            _TO_PLANES[self._sample_bytes](rgb, extent, packed, fault, rgb, self._to_samples, *self._down_geometry)
        else:
            fault.copy_(rgb.sum())
            packed.copy_(self._reference_to_planes(rgb))

    def _check(self, packed: Tensor, rgb: Tensor) -> None:
        for tensor, shape, dtype in ((packed, (self.packed_bytes,), torch.uint8), (rgb, self.rgb_shape, torch.float32)):
            found = (tuple(tensor.shape), tensor.dtype, tensor.device)
            if found != (shape, dtype, self._to_rgb.device) or not tensor.is_contiguous():
                raise ValueError(f"expected a contiguous {dtype} {shape} on {self._to_rgb.device}, not {found}")

    def _reference_to_rgb(self, packed: Tensor) -> Tensor:
        if self._sample_bytes == 2:
            samples = (packed.view(torch.int16).int() & 0xFFFF).float()
        else:
            samples = packed.float() if self._sample_bytes == 1 else packed.view(torch.float32)
        shapes = self._picture.plane_shapes
        planes = [piece.view(shape) for piece, shape in zip(samples.split(self._areas), shapes, strict=True)]
        if len(planes) == 1:
            chroma = planes[0].new_zeros(2, *shapes[0])
        else:
            chroma = _resample(torch.stack(planes[1:3]), *self._up)
        rgb = _mix(self._to_rgb, torch.cat([planes[0][None], chroma]))
        return torch.cat([rgb, *(alpha[None] / self._picture.layout.peak for alpha in planes[3:])])[None]

    def _reference_to_planes(self, rgb: Tensor) -> Tensor:
        colour, alpha, peak = rgb[0, :3], rgb[0, 3:], self._picture.layout.peak
        planes = [_mix(self._to_samples[:1], colour)]
        if self._chroma_shape[0]:
            planes.append(_mix(self._to_samples[1:], _resample(colour, *self._down)))
        samples = torch.cat([plane.flatten() for plane in (*planes, alpha * peak)]).nan_to_num(0).clamp(0, peak)
        if self._sample_bytes == 4:
            return samples.view(torch.uint8)
        return (samples + 0.5).int().to(torch.uint8 if self._sample_bytes == 1 else torch.int16).view(torch.uint8)

"""Between EXR's pixels, which are light multiplied by alpha, and those of all other formats."""

import contextlib
import dataclasses
import functools
import struct
from collections.abc import Mapping
from typing import Any

import av
import numpy as np
import torch

from dain.media.colour_conversion import CHROMATICITIES, Chromaticities, apply_matrix, gamut_matrix
from dain.media.picture import BT709, PictureFormat
from dain.media.planes import empty_frame, new_frame, plane_views
from dain.media.transfer_functions import SRGB, curve_of

from .conversion import as_srgb

_WORD_PEAK = 65535
_LARGEST_HALF = 65504


def exr_gamut(header: Mapping[str, Any]) -> Chromaticities | None:
    """The chromaticities that an EXR states, such as those of ACES. None for BT.709's, or if they make no sense."""
    with contextlib.suppress(KeyError, struct.error, np.linalg.LinAlgError), np.errstate(all="ignore"):
        _, content = header["chromaticities"]
        points = struct.unpack("<8f", content)
        matrix = gamut_matrix(points, CHROMATICITIES[BT709])
        return points if matrix.isfinite().all() and not matrix.allclose(torch.eye(3), atol=1e-3) else None
    return None


def to_screen(
    frame: av.VideoFrame, source: PictureFormat, keeps_alpha: bool, gamut: Chromaticities | None
) -> av.VideoFrame:
    """Converts linear light to 16-bit sRGB. If alpha will be dropped, the picture is composited over black."""
    planes = torch.from_numpy(np.stack(plane_views(frame, source.layout))).nan_to_num(0)
    light, alpha = planes[:3], planes[3:].clamp(0, 1)
    if gamut and source.layout.family == "rgb":
        light = apply_matrix(gamut_matrix(gamut, CHROMATICITIES[BT709]), light.clamp(-_LARGEST_HALF, _LARGEST_HALF))
    if keeps_alpha and len(alpha):
        light = light / alpha.where(alpha > 0, 1)
    values = torch.cat([SRGB.from_light(light.clamp(0, 1)), alpha])
    return new_frame(as_srgb(source), list((values * _WORD_PEAK).round().numpy().astype(np.uint16)))


def to_light(frame: av.VideoFrame, transfer: int, target: PictureFormat) -> av.VideoFrame:
    """Takes planes of 16 bits. Diffuse white becomes 1."""
    words, made = plane_views(frame, dataclasses.replace(target.layout, depth=16)), empty_frame(target)
    planes = plane_views(made, target.layout)
    for plane, values in zip(planes, words[:3], strict=False):
        plane[:] = _light_of_words(transfer).take(values)
    if target.layout.alpha:
        np.divide(words[3], np.float32(_WORD_PEAK), out=planes[3])
        for plane in planes[:3]:
            plane *= planes[3]
    return made


@functools.cache
def _light_of_words(transfer: int) -> np.ndarray:
    curve = curve_of(transfer)
    return (curve.to_light(torch.arange(_WORD_PEAK + 1, device="cpu") / _WORD_PEAK) / curve.white).numpy()


def round_to_half(frame: av.VideoFrame, picture: PictureFormat) -> None:
    """FFmpeg would cut the digits off, which darkens."""
    for plane in map(torch.from_numpy, plane_views(frame, picture.layout)):
        plane.copy_(plane.half())

"""The edges that a container says not to show: MOV's clean aperture, and Matroska's pixel crop."""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from dain.media.picture import PictureFormat
from dain.media.read.opening import stream_side_data


class Crop(NamedTuple):
    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0

    def shown(self, coded: PictureFormat) -> PictureFormat:
        width, height = coded.width - self.left - self.right, coded.height - self.top - self.bottom
        return dataclasses.replace(coded, width=width, height=height)

    def apply(self, planes: Sequence[np.ndarray], shown: PictureFormat) -> list[np.ndarray]:
        cropped = []
        for index, (plane, (height, width)) in enumerate(zip(planes, shown.plane_shapes, strict=True)):
            across, down = shown.layout.chroma_shift if index in (1, 2) else (0, 0)
            cropped.append(plane[self.top >> down :, self.left >> across :][:height, :width])
        return cropped


def read_crop(container: InputContainer, stream: av.VideoStream, coded: PictureFormat) -> Crop:
    """Like FFmpeg, this ignores a crop that leaves nothing."""
    found = re.fullmatch(r"(\d+)/(\d+)/(\d+)/(\d+)", stream_side_data(container, stream, "Frame cropping") or "")
    crop = Crop(*map(int, found.groups())) if found else Crop()
    return crop if min(crop.shown(coded).width, crop.shown(coded).height) > 0 else Crop()

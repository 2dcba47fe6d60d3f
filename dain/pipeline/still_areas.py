"""The parts of a picture that --still-mask keeps as the source has them."""

import functools
from typing import Any

import cv2
import numpy as np
import torch

from dain.analysis.thumbnails import Thumbnail
from dain.errors import InputError
from dain.mask import Mask
from dain.media.picture import PictureFormat

_SHAPE_TOLERANCE = 0.02
_FILL_WINDOW = (31, 31)
_WEIGHT_OF_MEAN = 0.05  # The whole picture's mean fills what has no surroundings.


def orientation(picture: PictureFormat) -> tuple[bool, int, int]:
    """Whether a player swaps rows with columns, and then its direction across and down, each 1 or -1."""
    # The display matrix takes (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d, *_ = picture.display_matrix or (1, 0, 0, 0, 1)
    transposed = abs(b) > abs(a)
    across, down = (-1 if entry < 0 else 1 for entry in ((c, b) if transposed else (a, d)))
    return transposed, across, down


class StillAreas:
    """The mask is drawn over the video as a player shows it, at any size of that shape."""

    def __init__(self, mask: Mask, picture: PictureFormat) -> None:
        transposed, across, down = orientation(picture)
        white = mask.white[::down, ::across]
        self._white = np.ascontiguousarray(white.T if transposed else white, np.float32)
        stretch = self._white.shape[1] / self._white.shape[0] / (picture.width / picture.height)
        if all(abs(stretch / float(aspect) - 1) > _SHAPE_TOLERANCE for aspect in (1, picture.pixel_aspect or 1)):
            width, height = (picture.height, picture.width) if transposed else (picture.width, picture.height)
            given = "x".join(map(str, mask.white.shape[::-1]))
            raise InputError(f"--still-mask is {given}, which is not the shape of the video's {width}x{height}")
        self._by_shape: dict[tuple[int, ...], np.ndarray] = {}
        self._by_device: dict[torch.device, torch.Tensor] = {}
        self._surroundings = functools.cache(self._find_surroundings)

    def _covered(self, shape: tuple[int, ...]) -> np.ndarray:
        """The samples of a plane that the white touches at all."""
        if shape not in self._by_shape:
            self._by_shape[shape] = cv2.resize(self._white, shape[::-1], interpolation=cv2.INTER_AREA) > 1e-3
        return self._by_shape[shape]

    def restore(self, planes: Any, source: Any) -> None:
        """Each is a list of arrays, or a (C,H,W) tensor."""
        if isinstance(planes, torch.Tensor):
            if planes.device not in self._by_device:
                self._by_device[planes.device] = torch.from_numpy(self._covered(planes.shape[1:])).to(planes.device)
            planes.copy_(torch.where(self._by_device[planes.device], source.to(planes.device), planes))
            return
        for plane, original in zip(planes, source, strict=True):
            cv2.copyTo(original, self._covered(plane.shape).view(np.uint8), plane)  # Far quicker than NumPy.

    def hide(self, thumbnail: Thumbnail) -> Thumbnail:
        """Paints over the masked areas with their blurred surroundings.

        A flat fill would have edges that stay in place across a cut, and so hide it.
        """
        covered, clear, weight = self._surroundings(thumbnail.yuv.shape[:2])
        seen = cv2.copyTo(thumbnail.yuv, clear)
        mean = tuple(_WEIGHT_OF_MEAN * level for level in cv2.mean(thumbnail.yuv, clear))
        near = cv2.add(cv2.boxFilter(seen, cv2.CV_32F, _FILL_WINDOW), mean)
        return Thumbnail(cv2.copyTo(cv2.divide(near, weight, dtype=cv2.CV_8U), covered, thumbnail.yuv.copy()))

    def _find_surroundings(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masks of what is painted over and of the rest, and how much of the rest is near each pixel."""
        covered = cv2.dilate(self._covered(shape).view(np.uint8), np.ones((3, 3), np.uint8))
        clear = 1 - covered
        return covered, clear, cv2.boxFilter(np.dstack([clear] * 3), cv2.CV_32F, _FILL_WINDOW) + _WEIGHT_OF_MEAN

"""Small copies of frames, in which cuts and repeats are looked for."""

import functools
from collections.abc import Callable, Sequence

import cv2
import numpy as np

DETAIL_SIDE = 320  # A thumbnail's longest.

_WORKING_SIZE = (128, 72)  # Pictures are compared at this size.
_REPEAT_MEAN, _REPEAT_PEAK = 1.5, 14

# From planes and a width and height to their means at that size, as one (H,W,C) picture.
Shrink = Callable[[Sequence[np.ndarray], tuple[int, int]], np.ndarray]
Box = tuple[int, int, int, int]  # Top, bottom, left and right.


class Thumbnail:
    """Luma and two colour differences as one small uint8 (H,W,3) array. It keeps what both of its pairs need."""

    def __init__(self, yuv: np.ndarray) -> None:
        self.yuv = yuv
        self._last_part: tuple[Box, np.ndarray] | None = None

    @functools.cached_property
    def luma(self) -> np.ndarray:
        return cv2.extractChannel(self.yuv, 0)

    @functools.cached_property
    def lit(self) -> list[np.ndarray]:
        """Which rows, and which columns, are not all black."""
        return [self.luma.max(axis) > 20 for axis in (1, 0)]

    def crop(self, box: Box) -> np.ndarray:
        return self.luma[box[0] : box[1], box[2] : box[3]]

    def part(self, box: Box) -> np.ndarray:
        """Its luma inside the box, at the working size."""
        if not self._last_part or self._last_part[0] != box:
            self._last_part = box, at_working_size(self.crop(box))
        return self._last_part[1]


def at_working_size(picture: np.ndarray) -> np.ndarray:
    size = _WORKING_SIZE if picture.shape[1] >= picture.shape[0] else _WORKING_SIZE[::-1]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def thumbnail(rgb: np.ndarray) -> Thumbnail:
    """Shrinks a uint8 (H,W,3) RGB picture."""
    return thumbnail_of_planes([rgb[..., 1], rgb[..., 2], rgb[..., 0]], 255, gbr=True)


def thumbnail_size(height: int, width: int) -> tuple[int, int]:
    """Its width and height."""
    shrink = -(-max(height, width) // DETAIL_SIDE)
    return max(1, width // shrink), max(1, height // shrink)


def whole_blocks(shape: Sequence[int], size: tuple[int, int]) -> tuple[int, int] | None:
    """Averaging is several times as fast at a whole ratio, so a sliver of the edge is left out to get one."""
    across, down = shape[1] // size[0], shape[0] // size[1]
    return (across, down) if across > 1 and down > 1 and shape[1] - across * size[0] < 2 * across else None


def shrink_planes(planes: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    small = []
    for plane in planes:
        if block := whole_blocks(plane.shape, size):
            plane = plane[: block[1] * size[1], : block[0] * size[0]]
        small.append(cv2.resize(plane, size, interpolation=cv2.INTER_AREA))
    return cv2.merge(small).reshape(*size[::-1], -1)


def thumbnail_of_planes(
    planes: Sequence[np.ndarray], peak: float, gbr: bool, shrink: Shrink = shrink_planes
) -> Thumbnail:
    """Shrinks grey, YUV(A) or GBR(A) planes whose largest value is `peak`."""
    size = thumbnail_size(*planes[0].shape)
    small = shrink([planes[2], planes[0], planes[1], *planes[3:]] if gbr else planes, size)
    if small.dtype != np.uint8:
        small = cv2.convertScaleAbs(small, alpha=255 / peak).reshape(small.shape)
    if len(planes) == 1:
        return Thumbnail(np.pad(small, ((0, 0), (0, 0), (0, 2)), constant_values=128))
    yuv = cv2.cvtColor(small, cv2.COLOR_RGB2YUV) if gbr else small[..., :3]
    if len(planes) == 4:  # A shape may lie in alpha alone.
        yuv = (128 + (yuv - 128.0) * (small[..., 3:] / 255)).round().astype(np.uint8)
    return Thumbnail(yuv)


def is_repeat(a: Thumbnail, b: Thumbnail) -> bool:
    """Whether the pictures differ by no more than compression noise, anywhere."""
    difference = cv2.absdiff(a.yuv, b.yuv)
    return max(cv2.mean(difference)) <= _REPEAT_MEAN and int(cv2.blur(difference, (3, 3)).max()) <= _REPEAT_PEAK

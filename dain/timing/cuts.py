"""Tells cuts and unchanged pictures from motion. The verdict on a pair depends on that pair alone.

A pair is a cut when no motion and no change of brightness turns one picture into the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .flow import quick_flow

# Set by benchmarks/cuts.py on its tuning half.
CUT_BELOW = 0.275

_DETAIL_SIDE = 320
_MOTION_SIZE = (128, 72)
_WINDOW = (7, 7)
_PLAINLY_ONE_SHOT = 0.8
_FLAT_DEVIATION = 2.5
_FADED_DEVIATION = 20
_WHITE = 215
_OTHER_HUE = 24
_LEAST_OVERLAP = 0.4
_REPEAT_MEAN, _REPEAT_PEAK = 1.5, 14


@dataclass(frozen=True)
class Thumbnail:
    """Luma and two colour differences as one small uint8 (H,W,3) array."""

    yuv: np.ndarray


def thumbnail(rgb: np.ndarray) -> Thumbnail:
    """Shrinks a uint8 (H,W,3) RGB picture."""
    return thumbnail_of_planes([rgb[..., 1], rgb[..., 2], rgb[..., 0]], 255, gbr=True)


def thumbnail_of_planes(planes: Sequence[np.ndarray], peak: float, gbr: bool) -> Thumbnail:
    """Shrinks grey, YUV(A) or GBR(A) planes whose largest value is `peak`."""
    height, width = planes[0].shape
    shrink = -(-max(height, width) // _DETAIL_SIDE)
    size = (max(1, width // shrink), max(1, height // shrink))
    small = [cv2.convertScaleAbs(_shrink(plane, size), alpha=255 / peak) for plane in planes]
    if len(small) == 1:
        small += [np.full_like(small[0], 128)] * 2
    yuv = cv2.cvtColor(cv2.merge([small[2], small[0], small[1]]), cv2.COLOR_RGB2YUV) if gbr else cv2.merge(small[:3])
    if len(small) == 4:  # A shape may lie in alpha alone.
        yuv = (128 + (yuv - 128.0) * (small[3][..., None] / 255)).round().astype(np.uint8)
    return Thumbnail(yuv)


def _shrink(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    # Averaging is several times as fast at a whole ratio, so a sliver of the edge is left out to get one.
    across, down = plane.shape[1] // size[0], plane.shape[0] // size[1]
    if across > 1 and down > 1 and plane.shape[1] - across * size[0] < 2 * across:
        plane = plane[: down * size[1], : across * size[0]]
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)


def is_repeat(a: Thumbnail, b: Thumbnail) -> bool:
    """Whether the pictures differ by no more than compression noise, anywhere."""
    difference = cv2.absdiff(a.yuv, b.yuv)
    return max(cv2.mean(difference)) <= _REPEAT_MEAN and int(cv2.blur(difference, (3, 3)).max()) <= _REPEAT_PEAK


def is_cut(a: Thumbnail, b: Thumbnail, sensitivity: float = 1) -> bool:
    """Whether the pictures belong to different shots. A higher sensitivity moves the threshold towards 1."""
    threshold = 1 - (1 - CUT_BELOW) ** sensitivity
    return continuity(a, b, enough=threshold) < threshold


def continuity(a: Thumbnail, b: Thumbnail, enough: float = _PLAINLY_ONE_SHOT) -> float:
    """How much of the pair's structure motion explains: near 1 within a shot, and near 0 across a cut.

    The search for motion ends once the score is `enough`. Flow and warps wake all of OpenCV's threads, which then spin
    on cores that the encoder needs.
    """
    first, second = _without_bars(a.yuv[..., 0], b.yuv[..., 0])
    plain, busy = sorted((first, second), key=np.std)
    if plain.std() < _FLAT_DEVIATION and (busy.std() < _FLAT_DEVIATION or busy.std() > 3 * plain.std()):
        return _continuity_without_structure(a, b, plain, busy)
    first, second = _equalise(first, second)
    best = _agreement(first, second, np.ones(first.shape, bool))
    for shift in (np.zeros(2, np.float32), None):
        if best >= enough:
            break
        # Optical flow loses a fast pan, so the second try starts from the shift of the whole picture.
        start = _whole_shift(first, second) if shift is None else shift
        best = max(best, _agreement(first, *_warp(second, _flow(first, second, start))))
    return best


def _continuity_without_structure(a: Thumbnail, b: Thumbnail, plain: np.ndarray, busy: np.ndarray) -> float:
    """A blank picture shows no motion. A flash and the end of a fade belong to the shot; a jump to blank does not."""
    if plain.mean() > _WHITE:
        return 1.0
    hue_change = np.abs(np.subtract(cv2.mean(a.yuv), cv2.mean(b.yuv)))[1:3].max()
    return float(busy.std() < _FADED_DEVIATION and hue_change < _OTHER_HUE)


def _without_bars(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both at the working size. A letterbox outlives a cut, and its edges would vouch for any pair."""
    brightest = np.maximum(first, second)
    rows, columns = (np.flatnonzero(brightest.max(axis) > 20) for axis in (1, 0))
    if len(rows) * len(columns) > brightest.size / 4:
        inside = np.s_[rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]]
        if first[inside].size:
            first, second = first[inside], second[inside]
    size = _MOTION_SIZE if first.shape[1] >= first.shape[0] else _MOTION_SIZE[::-1]
    first, second = (cv2.resize(luma, size, interpolation=cv2.INTER_AREA) for luma in (first, second))
    return first, second


def _equalise(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the richer picture the other's histogram, which undoes a flash or a fade, clipping included."""
    counts = [np.bincount(luma.ravel(), minlength=256) for luma in (first, second)]
    if np.square(counts[0]).sum() > np.square(counts[1]).sum():
        first, second, counts = second, first, counts[::-1]
    ranks = np.cumsum(counts[0]) - counts[0] / 2
    first = cv2.LUT(first, np.searchsorted(np.cumsum(counts[1]), ranks).clip(0, 255).astype(np.uint8))
    gain = min(50 / max(float(second.std()), 1), 8)
    levels = ((np.arange(256) - second.mean()) * gain + 128).clip(0, 255).astype(np.uint8)
    return cv2.LUT(first, levels), cv2.LUT(second, levels)


def _whole_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The shift at which the overlapping parts correlate best."""
    height, width = first.shape
    padded = (2 * height, 2 * width)
    details = [luma.astype(np.float32) - cv2.blur(luma.astype(np.float32), (9, 9)) for luma in (first, second)]
    spectra = [np.fft.rfft2(np.tanh(detail / 8), padded) for detail in details]
    products = np.fft.irfft2(spectra[0].conj() * spectra[1], padded)
    down, across = (np.fft.fftfreq(side, 1 / side) for side in padded)
    overlap = np.outer(1 - np.abs(down) / height, 1 - np.abs(across) / width)
    row, column = np.unravel_index(np.argmax(products * (overlap >= _LEAST_OVERLAP)), padded)
    return np.array([across[column], down[row]], np.float32)


def _warp(luma: np.ndarray, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The picture pulled back along the flow, and where that stays inside it."""
    height, width = luma.shape
    x = flow[..., 0] + np.arange(width, dtype=np.float32)
    y = flow[..., 1] + np.arange(height, dtype=np.float32)[:, None]
    inside = (x > -1) & (x < width) & (y > -1) & (y < height)
    return cv2.remap(luma, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), inside


def _flow(first: np.ndarray, second: np.ndarray, shift: np.ndarray) -> np.ndarray:
    start = np.full((*first.shape, 2), shift, np.float32)
    shifted, inside = _warp(second, start)
    flow = quick_flow(first, np.where(inside, shifted, first))
    # A free flow can bend any picture into any other. A smooth one cannot.
    return start + cv2.blur(flow, (9, 9))


def _agreement(first: np.ndarray, warped: np.ndarray, inside: np.ndarray) -> float:
    """Local correlation, averaged over the places that have any structure."""
    a, b = first.astype(np.float32), warped.astype(np.float32)
    mean_a, mean_b = cv2.blur(a, _WINDOW), cv2.blur(b, _WINDOW)
    variance = cv2.blur(a * a + b * b, _WINDOW) - mean_a * mean_a - mean_b * mean_b
    covariance = cv2.blur(a * b, _WINDOW) - mean_a * mean_b
    weight = inside / (np.maximum(variance, 0) + 60)
    return float((2 * covariance * weight).sum() / max((variance * weight).sum(), 1e-3))

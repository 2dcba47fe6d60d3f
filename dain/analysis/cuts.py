"""Tells cuts from motion.

A pair is a cut when no motion and no change of brightness turns one picture into the other. Explanations are tried from
the cheapest on: no motion, optical flow, and flow after a pan. Only a pair that fails them all gets a second look, for
moiré and for large motion.

One pair cannot tell a fast zoom from a punch-in, which is an edit to a closer view of the same picture. There the pairs
just before and after decide. Nothing else depends on them.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import cv2
import numpy as np

from .large_motion import find_motions, find_zoom
from .optical_flow import quick_flow
from .thumbnails import Box, Thumbnail, at_working_size

# A pair is a cut if motion explains less than this share of its structure. --cut-sensitivity 2 raises that to 47 %, and
# 0.5 lowers it to 15 %. The value was set with `benchmarks/cuts.py --tune`.
CUT_BELOW = 0.275

_WINDOW = (7, 7)
_PLAINLY_ONE_SHOT = 0.8
# The last two tests also line up the background of two shots of one place, so only their agreement above this counts.
# At the default sensitivity, they must therefore explain 56.5 %.
_SAME_PLACE = 0.4
_SUDDEN_ZOOM = np.log(1.06)
_ZOOM_GOES_ON = 0.4  # A pair beside a fast zoom zooms the same way, at this share of its speed or more.
_MOIRE_BLUR = 4  # A standard deviation, in a thumbnail's pixels.
_OUTSIDE_ERROR = 40  # The error, in levels, that is charged to a motion where it leaves the picture.
# These three are standard deviations of luma: below them a picture is blank, flat, or nearly faded out.
_BLANK_DEVIATION = 0.5
_FLAT_DEVIATION = 2.5
_FADED_DEVIATION = 20
_WHITE = 215
_OTHER_HUE = 24
_MIN_OVERLAP = 0.4
_DOUBT = 0.05  # The quick estimate rounds differently, so it decides only if it is this far from the threshold.
_LEVELS = np.arange(256)

Estimate = Callable[[Thumbnail, Thumbnail], tuple[float, float]]  # A quicker `still_agreement`, or zeros.


class _Luma(NamedTuple):
    """A picture's luma, with its histogram and statistics."""

    levels: np.ndarray
    counts: np.ndarray
    mean: float
    deviation: float

    @classmethod
    def of(cls, levels: np.ndarray) -> "_Luma":
        counts = np.bincount(levels.ravel(), minlength=256)
        mean = int((counts * _LEVELS).sum()) / levels.size
        return cls(levels, counts, mean, (float((counts * np.square(_LEVELS - mean)).sum()) / levels.size) ** 0.5)


class Verdict(NamedTuple):
    """What one pair shows. `zoom` is a logarithm, and is 0 unless the pair may be a punch-in."""

    is_unexplained: bool
    zoom: float = 0

    def is_cut(self, beside: Iterable[tuple[Thumbnail, Thumbnail]] = ()) -> bool:
        """Whether the pictures belong to different shots. `beside` are the pairs before and after, where they exist.

        They are read only as far as is needed. With neither, a zoom counts as motion.
        """
        if not self.zoom:
            return self.is_unexplained
        has_neighbours = False
        for pair in beside:
            if _zoom(*pair) / self.zoom >= _ZOOM_GOES_ON:
                return False
            has_neighbours = True
        return has_neighbours


def judge(a: Thumbnail, b: Thumbnail, sensitivity: float = 1, estimate: Estimate | None = None) -> Verdict:
    """A higher sensitivity moves the threshold towards 1.

    `estimate` settles the pairs that are plainly one shot, and changes no verdict.
    """
    threshold = 1 - (1 - CUT_BELOW) ** sensitivity
    if estimate:
        agreement, deviation = estimate(a, b)
        if agreement > threshold + _DOUBT and deviation > _FLAT_DEVIATION + _DOUBT:
            return Verdict(False)
    if _first_look(a, b, threshold) >= threshold:
        return Verdict(False)
    if _second_look(a, b, threshold) < threshold:
        return Verdict(True)
    zoom = _zoom(a, b)
    return Verdict(False, zoom if abs(zoom) > _SUDDEN_ZOOM else 0)


def still_agreement(a: Thumbnail, b: Thumbnail) -> tuple[float, float]:
    """The continuity before any search for motion, and the deviation of the plainer picture."""
    pair = _parts(a, b)
    return _agreement(*_equalise(*pair), 1), min(luma.deviation for luma in pair)


def continuity(a: Thumbnail, b: Thumbnail, enough: float = _PLAINLY_ONE_SHOT) -> float:
    """How much of the pair's structure motion explains: near 1 within a shot, and near 0 across a cut.

    The search for motion ends once the score is `enough`. Flow and warps wake all of OpenCV's threads, which then spin
    on cores that the encoder needs.
    """
    best = _first_look(a, b, enough)
    return best if best >= enough else max(best, _second_look(a, b, enough))


def _continuity_if_blank(a: Thumbnail, b: Thumbnail, pair: tuple[_Luma, _Luma]) -> float | None:
    """1 or 0 if a picture is too blank to show motion."""
    plain, busy = sorted(pair, key=lambda luma: luma.deviation)
    if plain.deviation < _FLAT_DEVIATION and (busy.deviation < _FLAT_DEVIATION or busy.deviation > 3 * plain.deviation):
        if _is_flash_or_fade(a, b, plain, busy):
            return 1.0
        # Between the flashes of a strobe, a picture is nearly black but still shows the scene.
        if plain.deviation < _BLANK_DEVIATION or busy.deviation < _FLAT_DEVIATION:
            return 0.0
    return None


def _first_look(a: Thumbnail, b: Thumbnail, enough: float) -> float:
    pair = _parts(a, b)
    if (blank := _continuity_if_blank(a, b, pair)) is not None:
        return blank
    first, second = _equalise(*pair)
    best = _agreement(first, second, 1)
    for shift in (np.zeros(2, np.float32), None):
        if best >= enough:
            break
        # Optical flow loses a fast pan, so the second try starts from the shift of the whole picture.
        start = _whole_shift(first, second) if shift is None else shift
        best = max(best, _agreement(first, *_warp(second, _flow(first, second, start))))
    return best


def _second_look(a: Thumbnail, b: Thumbnail, enough: float) -> float:
    if (blank := _continuity_if_blank(a, b, _parts(a, b))) is not None:
        return blank
    box, best = _without_bars(a, b), -np.inf
    for agreement in (_agreement_when_blurred, _agreement_under_large_motion):
        if best >= enough:
            break
        best = max(best, (agreement(a.crop(box), b.crop(box)) - _SAME_PLACE) / (1 - _SAME_PLACE))
    return best


def _zoom(a: Thumbnail, b: Thumbnail) -> float:
    box = _without_bars(a, b)
    pair = _Luma.of(a.crop(box)), _Luma.of(b.crop(box))
    zoom = find_zoom(*_equalise(*pair))
    return -zoom if _is_poorer(*pair) else zoom


def _agreement_when_blurred(*pictures: np.ndarray) -> float:
    """A fine grid leaves moiré in a thumbnail, which changes with the least motion. Blurring leaves what is behind."""
    blurred = (at_working_size(cv2.GaussianBlur(picture, (0, 0), _MOIRE_BLUR)) for picture in pictures)
    return _agreement(*_equalise(*map(_Luma.of, blurred)), 1)


def _agreement_under_large_motion(*pictures: np.ndarray) -> float:
    """Each part of the picture takes the motion that fits it best, and optical flow finds the rest."""
    first, second = _equalise(*map(_Luma.of, pictures))
    motions = find_motions(first, second)
    if not motions:
        return 0.0
    target = at_working_size(first)
    candidates, insides = map(np.array, zip(*(_pull_back(second, motion) for motion in motions), strict=True))
    errors = np.where(insides, np.abs(candidates - target.astype(np.float32)), np.float32(_OUTSIDE_ERROR))
    choice = np.argmin([cv2.blur(error, (9, 9)) for error in errors], 0)
    inside = np.choose(choice, insides)
    moved = np.where(inside, np.choose(choice, candidates), target)
    refined, stays_inside = _warp(moved, _flow(target, moved, np.zeros(2, np.float32)))
    return max(_agreement(target, moved, inside), _agreement(target, refined, inside & stays_inside))


def _pull_back(luma: np.ndarray, homography: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The picture before it moved so, and where that lies inside it. Both are at the working size."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    with_cover = np.dstack([luma, np.full_like(luma, 255)])
    small = at_working_size(cv2.warpPerspective(with_cover, homography, luma.shape[::-1], flags=flags))
    return small[..., 0], small[..., 1] == 255


def _is_flash_or_fade(a: Thumbnail, b: Thumbnail, plain: _Luma, busy: _Luma) -> bool:
    """A blank picture shows no motion. A flash and the end of a fade belong to the shot; a jump to blank does not."""
    if plain.mean > _WHITE:
        return True
    hue_change = np.abs(np.subtract(cv2.mean(a.yuv), cv2.mean(b.yuv)))[1:3].max()
    return bool(busy.deviation < _FADED_DEVIATION and hue_change < _OTHER_HUE)


def _parts(a: Thumbnail, b: Thumbnail) -> tuple[_Luma, _Luma]:
    box = _without_bars(a, b)
    return _Luma.of(a.part(box)), _Luma.of(b.part(box))


def _without_bars(a: Thumbnail, b: Thumbnail) -> Box:
    """The picture inside any black bars. Bars stay in place across a cut, so they would make any pair look alike."""
    rows, columns = (np.flatnonzero(one | other) for one, other in zip(a.lit, b.lit, strict=True))
    is_large = len(rows) * len(columns) > a.luma.size / 4
    if is_large and rows[0] + 1 < rows[-1] and columns[0] + 1 < columns[-1]:
        return int(rows[0]) + 1, int(rows[-1]), int(columns[0]) + 1, int(columns[-1])
    return 0, a.luma.shape[0], 0, a.luma.shape[1]


def _is_poorer(first: _Luma, second: _Luma) -> bool:
    """Whether the first picture's pixels crowd into fewer levels."""
    return bool(np.square(first.counts).sum() > np.square(second.counts).sum())


def _equalise(first: _Luma, second: _Luma) -> tuple[np.ndarray, np.ndarray]:
    """Gives the richer picture the other's histogram, which undoes a flash or a fade. The richer one comes first."""
    if _is_poorer(first, second):
        first, second = second, first
    ranks = first.counts.cumsum() - first.counts / 2
    matched = np.minimum(second.counts.cumsum().searchsorted(ranks), 255)
    gain = min(50 / max(second.deviation, 1), 8)
    levels = ((_LEVELS - second.mean) * gain + 128).clip(0, 255).astype(np.uint8)
    return cv2.LUT(first.levels, levels[matched]), cv2.LUT(second.levels, levels)


def _whole_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The shift at which the overlapping parts correlate best."""
    height, width = first.shape
    padded = (2 * height, 2 * width)
    details = [luma.astype(np.float32) - cv2.blur(luma.astype(np.float32), (9, 9)) for luma in (first, second)]
    spectra = [np.fft.rfft2(np.tanh(detail / 8), padded) for detail in details]
    products = np.fft.irfft2(spectra[0].conj() * spectra[1], padded)
    down, across = (np.fft.fftfreq(side, 1 / side) for side in padded)
    overlap = np.outer(1 - np.abs(down) / height, 1 - np.abs(across) / width)
    row, column = np.unravel_index(np.argmax(products * (overlap >= _MIN_OVERLAP)), padded)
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
    # An unconstrained flow can warp any picture into any other, so it is smoothed.
    return start + cv2.blur(flow, (9, 9))


def _agreement(first: np.ndarray, warped: np.ndarray, inside: np.ndarray | int) -> float:
    """Local correlation, averaged over the places that have any structure."""
    a, b = first.astype(np.float32), warped.astype(np.float32)
    mean_a, mean_b = cv2.blur(a, _WINDOW), cv2.blur(b, _WINDOW)
    variance = cv2.blur(a * a + b * b, _WINDOW) - mean_a * mean_a - mean_b * mean_b
    covariance = cv2.blur(a * b, _WINDOW) - mean_a * mean_b
    weight = inside / (np.maximum(variance, 0) + 60)
    return float((2 * covariance * weight).sum() / max((variance * weight).sum(), 1e-3))

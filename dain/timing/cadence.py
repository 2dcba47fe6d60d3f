"""Tells from the pictures how a frame's two fields lie in time, since flags are often missing or wrong.

Two fields of different moments comb when they are woven. Each way of reading a frame expects combing in some pairs of
fields and none in others. A frame gets the reading that fits it and its neighbours best, with few changes of reading.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

PAIRS_EACH_WAY = 6

_COLUMNS = 160
_DOUBT_OF_OTHER_ORDER = 0.03
_FEWEST_PAIRS = 3
_NEARLY_COMBED = -0.1
_LEAST_MOTION = 10  # In levels of 8 bits.
_SURE_AREA, _SURE_SAMPLES = 0.004, 200
_COMB_FLOOR = 0.25  # Below this many levels, a measure is noise.
_CHANGE_OF_READING, _PLAIN_MISFIT = 1.2, 0.8
_PLAINLY_REPEATED, _PLAINLY_COMBED, _PLAINLY_ORDERED = 0.7, 0.35, 0.06


class Kind(enum.IntEnum):
    """3:2 pulldown spreads the film's frames A to D over five frames, named here by their first and second field."""

    AA, BB, BC, CD, DD, INTERLACED, PROGRESSIVE = range(7)


class Reading(NamedTuple):
    kind: Kind
    top_first: bool = True

    @property
    def is_pulldown(self) -> bool:
        return self.kind <= Kind.DD

    @property
    def next(self) -> "Reading":
        return self._replace(kind=Kind((self.kind + 1) % 5)) if self.is_pulldown else self


READINGS = [
    Reading(Kind.PROGRESSIVE),
    *(Reading(kind, top_first) for kind in (Kind.INTERLACED, *list(Kind)[:5]) for top_first in (True, False)),
]
_TOP_FIRST = np.array([reading.top_first for reading in READINGS])
_INTERLACED, _PULLDOWN = slice(1, 3), slice(3, None)
_NEXT = np.array([READINGS.index(reading.next) for reading in READINGS])
_PREVIOUS = np.argsort(_NEXT)


class Evidence(NamedTuple):
    """What two neighbouring frames show. Each array has an entry for each of READINGS."""

    misfit: np.ndarray  # How badly that reading of the first frame fits, when it goes on into the second.
    proof: np.ndarray  # How plainly the frames comb in the way that is peculiar to it.

    def fits(self, reading: Reading) -> bool:
        return bool(self.misfit[READINGS.index(reading)] < _PLAIN_MISFIT)


def _by_kind(progressive: float, interlaced: float, pulldown: float) -> np.ndarray:
    return np.array([progressive, *[interlaced] * 2, *[pulldown] * 10])


# What each reading costs for one frame before the pictures are looked at. That decides where nothing moves.
_DOUBTS_IF_FLAGGED, _DOUBTS_IF_NOT, _ONLY_PULLDOWN = (
    _by_kind(0.03, 0, 0.03),
    _by_kind(0, 0.2, 0.05),
    _by_kind(np.inf, np.inf, 0),
)


class Fields:
    """Some columns of a frame's luma, split into its two fields."""

    def __init__(self, luma: np.ndarray, peak: float) -> None:
        height, width = luma.shape
        even = height - height % 2
        columns = cv2.resize(luma[:even], (min(width, _COLUMNS), even), interpolation=cv2.INTER_NEAREST)
        levels = columns if luma.dtype == np.uint8 else cv2.convertScaleAbs(columns, alpha=255 / peak)
        self.top, self.bottom = levels[0::2], levels[1::2]


def _comb(top: np.ndarray, bottom: np.ndarray, where: np.ndarray) -> float:
    return _outlying(top[1:-1], bottom[1:-1], top[2:], where)


def _detail(field: np.ndarray, where: np.ndarray) -> float:
    """The comb within one field, whose lines are twice as far apart. A whole picture combs less than this."""
    return _outlying(field[:-2], field[1:-1], field[2:], where)


def _outlying(above: np.ndarray, lines: np.ndarray, below: np.ndarray, where: np.ndarray) -> float:
    """The log of how far the lines lie outside the range of those above and below them."""
    outside = cv2.add(cv2.subtract(lines, cv2.max(above, below)), cv2.subtract(cv2.min(above, below), lines))
    return _log_mean(outside, where)


def _log_mean(values: np.ndarray, where: np.ndarray) -> float:
    return math.log(cv2.sumElems(cv2.bitwise_and(values, where))[0] / cv2.countNonZero(where) + _COMB_FLOOR)


def examine(first: Fields, second: Fields) -> Evidence:
    top_change, bottom_change = cv2.absdiff(first.top, second.top)[1:-1], cv2.absdiff(first.bottom, second.bottom)[1:-1]
    moving = cv2.compare(cv2.max(top_change, bottom_change), _LEAST_MOTION, cv2.CMP_GT)  # type: ignore[call-overload]
    confidence = min(1, cv2.countNonZero(moving) / max(_SURE_AREA * moving.size, _SURE_SAMPLES))
    if not confidence:
        return Evidence(np.zeros(len(READINGS)), np.zeros(len(READINGS)))
    moving = cv2.dilate(moving, np.ones((3, 3), np.uint8))
    own, next_own = _comb(first.top, first.bottom, moving), _comb(second.top, second.bottom, moving)
    across = {True: _comb(second.top, first.bottom, moving), False: _comb(first.top, second.bottom, moving)}
    detail, next_detail = _detail(first.top, moving), _detail(second.top, moving)
    combed = max(0, own - detail) + max(0, next_own - next_detail)
    top_repeats = _log_mean(bottom_change, moving) - _log_mean(top_change, moving)

    def misfit(reading: Reading) -> float:
        # In the order of time, the four fields make the weaves own, near and next_own. `far` is the first and the last.
        near, far = across[reading.top_first], across[not reading.top_first]
        first_repeats = top_repeats if reading.top_first else -top_repeats
        if reading.kind == Kind.INTERLACED:
            return abs((own + next_own) / 2 - near) + max(0, near - far)
        if reading.kind == Kind.BB:
            return abs(own - near) + max(0, near - next_own) + max(0, _PLAINLY_REPEATED - first_repeats)
        if reading.kind == Kind.BC:
            return max(0, near - max(own, next_own)) + max(0, near - far) + max(0, near - max(detail, next_detail))
        if reading.kind == Kind.CD:
            return abs(next_own - near) + max(0, near - own) + max(0, _PLAINLY_REPEATED + first_repeats)
        return abs(near - far) + combed + abs(top_repeats)

    def proof(reading: Reading) -> float:
        near, far = across[reading.top_first], across[not reading.top_first]
        if reading.kind == Kind.INTERLACED:
            # Thin lines comb too, but they do so alike in both orders.
            return far - near if min(own - detail, next_own - next_detail) > _NEARLY_COMBED else 0
        is_combed = min(own - detail, next_own - next_detail) > 0 and near < max(detail, next_detail)
        return min(own, next_own, far) - near if reading.kind == Kind.BC and is_combed else 0

    return Evidence(*(confidence * np.array(list(map(measure, READINGS))) for measure in (misfit, proof)))


def choose_reading(
    before: Sequence[Evidence], after: Sequence[Evidence], top_first: bool | None, only_pulldown: bool = False
) -> Reading:
    """`before` and `after` are the pairs of frames on each side of this one, in the order of time.

    `top_first` is the order of fields that the file states, or None if it calls the frame progressive.
    """
    if only_pulldown:
        doubts = _ONLY_PULLDOWN
    elif top_first is None:
        doubts = _doubts_without_flag(before, after)
    else:
        doubts = _DOUBTS_IF_FLAGGED + _DOUBT_OF_OTHER_ORDER * (top_first != _TOP_FIRST) * _by_kind(0, 1, 1)
    if np.isinf(doubts[1:]).all():
        return READINGS[0]
    past, future = np.zeros(len(READINGS)), np.zeros(len(READINGS))
    for pair in before:
        past = np.minimum((past + doubts + pair.misfit)[_PREVIOUS], (past + doubts).min() + _CHANGE_OF_READING)
    for pair in reversed(after):
        future = np.minimum((future + doubts)[_NEXT] + pair.misfit, (future + doubts).min() + _CHANGE_OF_READING)
    return READINGS[int(np.argmin(past + doubts + future))]


def _doubts_without_flag(before: Sequence[Evidence], after: Sequence[Evidence]) -> np.ndarray:
    """Video that does not claim to have fields is left alone, unless it plainly combs on one side of this frame."""
    doubts = _by_kind(0, np.inf, np.inf)
    for side in filter(None, (before, after)):
        proofs = np.array([pair.proof for pair in side])
        is_ordered = (proofs[:, _INTERLACED] > _PLAINLY_ORDERED).sum(axis=0) >= max(_FEWEST_PAIRS, len(side) / 2)
        doubts[_INTERLACED][is_ordered] = _DOUBTS_IF_NOT[_INTERLACED][is_ordered]
        if proofs[:, _PULLDOWN].max() > _PLAINLY_COMBED:
            doubts[_PULLDOWN] = _DOUBTS_IF_NOT[_PULLDOWN]
    return doubts

"""Tells from the pictures how a frame's two fields lie in time, since flags are often missing or wrong.

Two fields of different moments comb when they are woven. Each way of reading a frame expects combing in some pairs of
fields and none in others. A frame gets the reading that fits it and its neighbours best, with few changes of reading
(a Viterbi search). Video that is not flagged as interlaced must first prove that it has fields.
"""

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

PAIRS_EACH_WAY = 6
LEAST_MOTION = 10  # In levels of 8 bits.

_COLUMNS = 160  # MOST_COLUMNS in the kernel that stands in for measure_combing.
_MAX_NOISE = 4  # A sample that changes by no more levels than this stands still.
_COMB_FLOOR = 0.25  # Below this many levels, a measure is noise.
_SURE_AREA, _SURE_SAMPLES = 0.004, 200  # A pair counts in full once this much of it moves.
_MIN_PAIRS = 3  # Without a flag, so many pairs of frames must show interlacing.
_MOVING_TO_STILL_COMBING = 2  # Fields comb at least this many times more where they move.
_MAX_IMBALANCE = 3  # How many times more a field's lines may stand out on one side, bright or dark, than on the other.

# The rest are costs and thresholds in natural logarithms of a ratio between two measures.
_COST_OF_OTHER_ORDER, _COST_OF_CHANGE = 0.03, 1.2
_NEARLY_COMBED, _PLAIN_MISFIT = -0.1, 0.8
_PLAINLY_REPEATED, _PLAINLY_COMBED, _PLAINLY_ORDERED = 0.7, 0.35, 0.06


class FrameKind(enum.IntEnum):
    """3:2 pulldown spreads the film's frames A to D over five frames, named here by their first and second field."""

    AA, BB, BC, CD, DD, INTERLACED, PROGRESSIVE = range(7)


class Reading(NamedTuple):
    """One way to interpret a frame: as a whole picture, as two fields, or as one phase of 3:2 pulldown."""

    kind: FrameKind
    top_first: bool = True

    @property
    def is_pulldown(self) -> bool:
        return self.kind <= FrameKind.DD

    @property
    def next(self) -> "Reading":
        return self._replace(kind=FrameKind((self.kind + 1) % 5)) if self.is_pulldown else self


READINGS = [
    Reading(FrameKind.PROGRESSIVE),
    *(Reading(kind, top_first) for kind in (FrameKind.INTERLACED, *list(FrameKind)[:5]) for top_first in (True, False)),
]
_TOP_FIRST = np.array([reading.top_first for reading in READINGS])
_INTERLACED, _PULLDOWN = slice(1, 3), slice(3, None)
_NEXT = np.array([READINGS.index(reading.next) for reading in READINGS])
_PREVIOUS = np.argsort(_NEXT)


def _by_kind(progressive: float, interlaced: float, pulldown: float) -> np.ndarray:
    return np.array([progressive, *[interlaced] * 2, *[pulldown] * 10])


# The cost of each reading before the pictures are looked at. It decides for frames in which nothing moves.
_PRIORS_IF_FLAGGED, _PRIORS_IF_NOT, _ONLY_PULLDOWN = (
    _by_kind(0.03, 0, 0.03),
    _by_kind(0, 0.2, 0.05),
    _by_kind(np.inf, np.inf, 0),
)


class Fields:
    """Some columns of a frame's luma, split into its two fields."""

    def __init__(self, luma: np.ndarray, peak: float) -> None:
        height, width = luma.shape
        even = height - height % 2
        if width % _COLUMNS:
            columns = cv2.resize(luma[:even], (min(width, _COLUMNS), even), interpolation=cv2.INTER_NEAREST)
        else:  # The same columns, without waking OpenCV's threads.
            columns = np.ascontiguousarray(luma[:even, :: width // _COLUMNS])
        self.woven = columns if luma.dtype == np.uint8 else cv2.convertScaleAbs(columns, alpha=255 / peak)
        self.top, self.bottom = self.woven[0::2], self.woven[1::2]


class Combing(NamedTuple):
    """Of two neighbouring frames: counts of samples, and then sums of levels over those that are near motion."""

    moving: int
    near_motion: int
    own: int  # How far the lines lie outside the range of those above and below them, in the first frame,
    next_own: int  # in the second,
    near_if_top_first: int  # and with a field of each.
    near_if_bottom_first: int
    detail: int  # The same within one field, whose lines are twice as far apart. A whole picture combs less.
    next_detail: int
    top_change: int
    bottom_change: int


def measure_combing(first: Fields, second: Fields) -> Combing:
    top_change, bottom_change = cv2.absdiff(first.top, second.top)[1:-1], cv2.absdiff(first.bottom, second.bottom)[1:-1]
    moving = cv2.compare(cv2.max(top_change, bottom_change), LEAST_MOTION, cv2.CMP_GT)  # type: ignore[call-overload]
    where = cv2.dilate(moving, np.ones((3, 3), np.uint8))
    weaves = ((first, first), (second, second), (second, first), (first, second))
    combs = [_outlying(one.top[1:-1], other.bottom[1:-1], one.top[2:]) for one, other in weaves]
    details = [_outlying(frame.top[:-2], frame.top[1:-1], frame.top[2:]) for frame in (first, second)]
    sums = [cv2.sumElems(cv2.bitwise_and(levels, where))[0] for levels in (*combs, *details, top_change, bottom_change)]
    return Combing(cv2.countNonZero(moving), cv2.countNonZero(where), *map(int, sums))


def _outlying(above: np.ndarray, lines: np.ndarray, below: np.ndarray) -> np.ndarray:
    return cv2.add(cv2.subtract(lines, cv2.max(above, below)), cv2.subtract(cv2.min(above, below), lines))


def _combing_follows_motion(first: Fields, second: Fields) -> bool:
    """Whether the combing comes from motion.

    Dither and drawn scanlines look like combing too, but they also appear in still areas, or they darken one whole
    field.
    """
    change = cv2.absdiff(first.woven, second.woven)
    change = cv2.max(change[1:-1], cv2.min(change[:-2], change[2:]))
    combs = [_outlying(frame.woven[:-2], frame.woven[1:-1], frame.woven[2:]) for frame in (first, second)]
    moving, still = (
        sum(cv2.mean(comb, where.view(np.uint8))[0] for comb in combs)
        for where in (change > LEAST_MOTION, change <= _MAX_NOISE)
    )
    return moving > _MOVING_TO_STILL_COMBING * still and not (_is_lopsided(first) and _is_lopsided(second))


def _is_lopsided(frame: Fields) -> bool:
    """Whether one field is mostly brighter, or mostly darker, than the other. Motion causes about as much of each."""
    above, lines, below = frame.top[:-1], frame.bottom[:-1], frame.top[1:]
    brighter = cv2.sumElems(cv2.subtract(lines, cv2.max(above, below)))[0]
    darker = cv2.sumElems(cv2.subtract(cv2.min(above, below), lines))[0]
    return max(brighter, darker) > _MAX_IMBALANCE * min(brighter, darker)


class Evidence:
    """What two neighbouring frames show. Each array has an entry for each of READINGS, and most video needs neither."""

    def __init__(self, first: Fields, second: Fields, combing: Combing) -> None:
        self._frames, samples = (first, second), first.top[1:-1].size
        self._confidence = min(1, combing.moving / max(_SURE_AREA * samples, _SURE_SAMPLES))
        logs = [math.log(total / max(combing.near_motion, 1) + _COMB_FLOOR) for total in combing[2:]]
        self._own, self._next_own, if_top_first, if_bottom_first, self._detail, self._next_detail, top, bottom = logs
        # In the order of time, the four fields make the weaves own, near and next_own. `far` is the first and the last.
        self._near_and_far = {True: (if_top_first, if_bottom_first), False: (if_bottom_first, if_top_first)}
        self._top_repeats = bottom - top
        self._least_comb = min(self._own - self._detail, self._next_own - self._next_detail)
        self.may_prove = self._confidence > 0 and self._least_comb > _NEARLY_COMBED  # Otherwise `proof` is all zero.

    @functools.cached_property
    def misfit(self) -> np.ndarray:
        """How badly that reading of the first frame fits, when it goes on into the second."""
        return self._confidence * np.array(list(map(self._misfit, READINGS)))

    @functools.cached_property
    def proof(self) -> np.ndarray:
        """How plainly the frames comb in the way that is peculiar to that reading."""
        proof = self._confidence * np.array(list(map(self._proof, READINGS)))
        return proof * (proof.max() > _PLAINLY_ORDERED and _combing_follows_motion(*self._frames))

    @property
    def repeats_a_field(self) -> bool:
        """Pulldown does so twice in five frames."""
        return self._confidence * abs(self._top_repeats) > _PLAINLY_REPEATED / 2

    def fits(self, reading: Reading) -> bool:
        return bool(self.misfit[READINGS.index(reading)] < _PLAIN_MISFIT)

    def _misfit(self, reading: Reading) -> float:
        own, next_own, detail, next_detail = self._own, self._next_own, self._detail, self._next_detail
        near, far = self._near_and_far[reading.top_first]
        first_repeats = self._top_repeats if reading.top_first else -self._top_repeats
        if reading.kind == FrameKind.INTERLACED:
            return abs((own + next_own) / 2 - near) + max(0, near - far)
        if reading.kind == FrameKind.BB:
            return abs(own - near) + max(0, near - next_own) + max(0, _PLAINLY_REPEATED - first_repeats)
        if reading.kind == FrameKind.BC:
            return max(0, near - max(own, next_own)) + max(0, near - far) + max(0, near - max(detail, next_detail))
        if reading.kind == FrameKind.CD:
            return abs(next_own - near) + max(0, near - own) + max(0, _PLAINLY_REPEATED + first_repeats)
        combed = max(0, own - detail) + max(0, next_own - next_detail)
        return abs(near - far) + combed + abs(first_repeats)

    def _proof(self, reading: Reading) -> float:
        near, far = self._near_and_far[reading.top_first]
        if reading.kind == FrameKind.INTERLACED:
            # Thin lines comb too, but they do so alike in both orders.
            return far - near if self.may_prove else 0
        is_combed = self._least_comb > 0 and near < max(self._detail, self._next_detail)
        return min(self._own, self._next_own, far) - near if reading.kind == FrameKind.BC and is_combed else 0


def examine(first: Fields, second: Fields, measure: Callable[[Fields, Fields], Combing] = measure_combing) -> Evidence:
    return Evidence(first, second, measure(first, second))


def choose_reading(
    before: Sequence[Evidence], after: Sequence[Evidence], top_first: bool | None, only_pulldown: bool = False
) -> Reading:
    """The reading that best fits a frame and its neighbours.

    `before` and `after` are the pairs of frames on each side of it, earliest first. `top_first` is the order of fields
    that the file states, or None if the file calls the frame progressive.
    """
    if only_pulldown:
        priors = _ONLY_PULLDOWN
    elif top_first is None:
        if not any(pair.may_prove for pair in (*before, *after)):
            return READINGS[0]
        priors = _priors_without_flag(before, after)
    else:
        priors = _PRIORS_IF_FLAGGED + _COST_OF_OTHER_ORDER * (top_first != _TOP_FIRST) * _by_kind(0, 1, 1)
    if not only_pulldown and not any(pair.repeats_a_field for pair in (*before, *after)):
        priors = priors + _by_kind(0, 0, np.inf)
    if np.isinf(priors[1:]).all():
        return READINGS[0]
    past, future = np.zeros(len(READINGS)), np.zeros(len(READINGS))
    for pair in before:
        past = np.minimum((past + priors + pair.misfit)[_PREVIOUS], (past + priors).min() + _COST_OF_CHANGE)
    for pair in reversed(after):
        future = np.minimum((future + priors)[_NEXT] + pair.misfit, (future + priors).min() + _COST_OF_CHANGE)
    return READINGS[int(np.argmin(past + priors + future))]


def _priors_without_flag(before: Sequence[Evidence], after: Sequence[Evidence]) -> np.ndarray:
    """Video that does not claim to have fields is left alone, unless it plainly combs on one side of this frame."""
    priors = _by_kind(0, np.inf, np.inf)
    for side in filter(None, (before, after)):
        proofs = np.array([pair.proof for pair in side])
        is_ordered = (proofs[:, _INTERLACED] > _PLAINLY_ORDERED).sum(axis=0) >= max(_MIN_PAIRS, len(side) / 2)
        priors[_INTERLACED][is_ordered] = _PRIORS_IF_NOT[_INTERLACED][is_ordered]
        if proofs[:, _PULLDOWN].max() > _PLAINLY_COMBED:
            priors[_PULLDOWN] = _PRIORS_IF_NOT[_PULLDOWN]
    return priors

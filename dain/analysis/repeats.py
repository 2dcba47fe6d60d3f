"""Finds the frames that --dedup replaces with motion.

Little change alone proves nothing, because real motion slows down too. A repeat changes far less than the frames on
both sides of its run, and only by noise, by a timer or a cursor, or by a pan behind a figure that is held.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from dain.timing.spans import Picture, SourceFrame, is_short

from .optical_flow import quick_flow
from .thumbnails import Thumbnail

# Changes are in levels of 8 bits, and areas are shares of the picture.
_CODEC_NOISE = 14  # Compression alone may change a pixel this much.
_MIN_CHANGE = 8  # A pixel that changes less counts as unchanged.
_NOISE_DEVIATIONS = 5.5  # In grainy video, both of those rise to this many standard deviations of the grain.
_STANDS_OUT = 3  # The frames around a run must change this many times more than those within it.

_MARGIN = 0.2  # Timers, counters and maps lie this near to an edge.
_LARGEST_TIMER, _LARGEST_CURSOR = 0.03, 0.01
_SMALLEST_SCENE = 0.03  # A timer or cursor is excused only if this much of the picture moves before and after the run.

_SLOWEST_PAN = 0.25  # In a thumbnail's pixels for each frame.
_PAN_WOBBLE = 0.2  # A steady pan varies by no more than this share of its speed.
_FIGURE_CHANGE = 20  # A pixel belongs to a redrawn figure if it differs this much from what the pan predicts.
_FIGURE_NOISE = 0.002  # While a figure is held, at most this area differs so.
_SMALLEST_FIGURE, _FIGURE_STANDS_OUT = 0.001, 8  # A redrawing differs by the first, plus so many times the held area.


class Change:
    """What differs between two neighbouring pictures. Each measure is taken when it is first needed."""

    def __init__(self, first: Thumbnail, second: Thumbnail) -> None:
        self._first, self._second = first.yuv, second.yuv
        difference = cv2.subtract(second.yuv, first.yuv, dtype=cv2.CV_32F)
        self._smooth = cv2.blur(difference, (3, 3))
        self._size = _largest_channel(np.abs(self._smooth))
        # Of white noise, averaging nine pixels leaves a third. An edge that moves touches too few to sway the median.
        deviation = 1.5 * float(np.median(np.abs(difference - self._smooth)[::5, ::5], axis=(0, 1)).max()) / 3
        self.noise_peak = max(_CODEC_NOISE, _NOISE_DEVIATIONS * deviation)
        self._changed = self._size > max(_MIN_CHANGE, _NOISE_DEVIATIONS * deviation)
        self.peak = float(self._size.max())
        self.area = int(np.count_nonzero(self._changed)) / self._changed.size
        self._pan: np.ndarray | None = None

    @functools.cached_property
    def scene_peak(self) -> float:
        """The peak, leaving out what may be a timer or a cursor."""
        if self.area > _LARGEST_TIMER:
            return self.peak
        top, left = (int(side * _MARGIN) for side in self._changed.shape)
        inner = np.s_[top : self._changed.shape[0] - top, left : self._changed.shape[1] - left]
        _, blobs = cv2.connectedComponents(cv2.dilate(self._changed.astype(np.uint8), np.ones((5, 5), np.uint8)))
        # A blob that lies mostly in the margin is excused whole.
        central = 2 * np.bincount(blobs[inner].ravel(), minlength=blobs.max() + 1) > np.bincount(blobs.ravel())
        in_scene = central[blobs.astype(np.intp)] & self._changed
        if in_scene.any() and not _is_cursor(self._smooth[..., 0][in_scene], in_scene.size):
            return self.peak
        return float(self._size.max(where=blobs == 0, initial=0))

    @property
    def pan(self) -> np.ndarray:
        """The shift of the whole picture, in pixels across and down."""
        if self.area < _SMALLEST_SCENE:
            return np.zeros(2)
        if self._pan is None:  # Not a cached_property, which in Python 3.11 runs in only one thread at a time.
            self._pan = np.median(quick_flow(self._first[..., 0], self._second[..., 0])[::4, ::4], axis=(0, 1))
        return self._pan

    @functools.cached_property
    def figure_area(self) -> float:
        """How much neither stands still nor moves with the pan."""
        first, second = (cv2.blur(yuv, (3, 3)) for yuv in (self._first, self._second))
        shift, size = np.column_stack([np.eye(2), self.pan]), first.shape[1::-1]
        off_pan = _largest_channel(cv2.absdiff(cv2.warpAffine(first, shift, size), second)) > _FIGURE_CHANGE
        moved = (self._size > _FIGURE_CHANGE / 2).astype(np.uint8)
        # What the pan brings in from outside the picture, or from behind something that stands still, is no figure.
        source_moved = cv2.warpAffine(moved, shift, size, flags=cv2.INTER_NEAREST)
        figure = cv2.erode(np.logical_and(off_pan & moved, source_moved).astype(np.uint8), np.ones((2, 2), np.uint8))
        return float(figure.mean())


def _largest_channel(values: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])


def _is_cursor(luma_changes: np.ndarray, picture_pixels: int) -> bool:
    """A small thing that moves leaves as much as it covers. A mouth that opens or closes changes one way."""
    fewer, more = sorted((int((luma_changes > 0).sum()), int((luma_changes < 0).sum())))
    return len(luma_changes) <= _LARGEST_CURSOR * picture_pixels and 2 * fewer >= more > 0


def is_stall(inside: Sequence[Change], around: Sequence[Change]) -> bool:
    """Whether the changes `inside` a run show one picture, judged by the changes just before and after the run."""
    motion = min(change.peak for change in around)

    def is_noise(peaks: Iterable[float]) -> bool:
        return all(
            peak <= change.noise_peak and _STANDS_OUT * peak < motion
            for peak, change in zip(peaks, inside, strict=True)
        )

    if motion <= _CODEC_NOISE:
        return False
    if is_noise(change.peak for change in inside):
        return True
    scene = min(change.area for change in around)
    is_small = max(change.area for change in inside) <= min(_LARGEST_TIMER, scene / _STANDS_OUT)
    return scene >= _SMALLEST_SCENE and is_small and is_noise(change.scene_peak for change in inside)


def _is_held_over_pan(inside: Sequence[Change], around: Sequence[Change]) -> bool:
    """Whether a figure is drawn anew only at the run's ends, while a steady pan goes on."""
    pan = inside[0].pan
    speed = float(np.hypot(*pan))
    if speed < _SLOWEST_PAN or any(np.hypot(*(other.pan - pan)) > _PAN_WOBBLE * speed for other in (*inside, *around)):
        return False
    held = max(change.figure_area for change in inside)
    redrawn = min(change.figure_area for change in around)
    return held <= _FIGURE_NOISE and redrawn > _SMALLEST_FIGURE + _FIGURE_STANDS_OUT * held


def mark_repeats(
    frames: Iterable[SourceFrame[Picture]],
    thumbnail: Callable[[Picture], Thumbnail],
    parallel_map: Callable[..., Iterator[Any]] | None = None,
) -> Iterator[SourceFrame[Picture]]:
    """Sets `repeats` in each short run. It reads one frame further ahead than the longest such run.

    A `parallel_map` measures the changes early, with the pan that most of them will be asked for.
    """

    def measured(pair: tuple[Any, Any]) -> tuple[SourceFrame[Picture], list[Change]]:
        last, frame = pair
        into = [Change(thumbnail(last.picture), thumbnail(frame.picture))] if last else []
        if parallel_map and into:
            _ = into[0].pan
        return frame, into

    waiting: list[SourceFrame[Picture]] = []
    changes: list[Change] = []  # From each waiting frame to the next.
    before: list[Change] = []  # Into the first of them, unless that is the very first.
    pairs = itertools.pairwise(itertools.chain([None], frames))
    for frame, into in itertools.chain((parallel_map or map)(measured, pairs), [(None, [])]):
        if frame:
            changes += into if waiting else []
            waiting.append(frame)
        while waiting and (frame is None or not is_short(waiting)):
            length = next(
                (n for n in range(len(changes), 1, -1) if _is_run(changes[: n - 1], [*before, changes[n - 1]])), 1
            )
            yield waiting[0]
            yield from (dataclasses.replace(repeat, repeats=True) for repeat in waiting[1:length])
            waiting, before, changes = waiting[length:], changes[length - 1 : length], changes[length:]


def _is_run(inside: Sequence[Change], around: Sequence[Change]) -> bool:
    return is_stall(inside, around) or _is_held_over_pan(inside, around)

"""Motion blur: chooses the in-between pictures that are averaged into each output frame."""

import collections
import itertools
import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from dain.analysis.optical_flow import quick_flow
from dain.timing.spans import Span, Window
from dain.timing.timeline import Slot, Timeline

from .footage import Planes
from .steps import Moment, is_held

_PIXELS_BETWEEN_MOMENTS = 1.5  # How far the fastest thing moves from one rendered picture to the next.
_MIN_PER_PAIR = 8  # A thumbnail can miss a small thing that moves fast.
_MAX_PER_EXPOSURE = 96


class Shutter:
    """Open for the timeline's `exposure`, centred on each output frame's time, and only within that frame's shot."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._near: collections.deque[Span[Planes]] = collections.deque()
        self._travels: weakref.WeakKeyDictionary[Window[Planes], float] = weakref.WeakKeyDictionary()

    def watch(self, spans: Iterable[Span[Planes]]) -> Iterator[Span[Planes]]:
        """Passes each span on once it has seen all that `moments` may need around it."""
        reach, waiting = self._timeline.exposure_reach, collections.deque[Span[Planes]]()
        for span in itertools.chain(spans, [None]):
            if span:
                self._near.append(span)
                waiting.append(span)
            while waiting and (span is None or span.end >= waiting[0].end + reach):
                while self._near[0].end <= waiting[0].start - reach:
                    self._near.popleft()
                yield waiting.popleft()

    def moments(self, span: Span[Planes], slot: Slot) -> tuple[Moment, ...]:
        timeline, half = self._timeline, self._timeline.exposure / 2
        # Each piece is the output time for which the shutter sees one window.
        pieces: dict[Window[Planes], tuple[Fraction, Fraction]] = {}
        for seen in _shot_of(span, list(self._near)):
            start = max(timeline.output_time(seen.start), slot.time - half)
            end = min(timeline.output_time(seen.end), slot.time + half)
            if start < end:
                pieces[seen.window] = (pieces.get(seen.window, (start,))[0], end)
        open_for = sum(end - start for start, end in pieces.values())
        moments = []
        for window, (start, end) in pieces.items():
            share = float((end - start) / open_for)
            times = self._times(window, start, end, most=math.ceil(_MAX_PER_EXPOSURE * share))
            moments += [Moment(window, t, share / len(times)) for t in times]
        return tuple(moments) if any(moment.t for moment in moments) else (Moment(span.window, 0.0),)

    def _times(self, window: Window[Planes], start: Fraction, end: Fraction, most: int) -> list[float]:
        """Evenly spaced values of t over start..end, close enough together that the blur shows no steps."""

        def t(time: Fraction) -> float:
            return min(max(float(self._timeline.t(window, self._timeline.source_time(time))), 0), 1)

        if t(end) == 0 or is_held(window):
            return [0.0]
        if window not in self._travels:
            self._travels[window] = _travel(window)
        per_pair = max(_MIN_PER_PAIR, self._travels[window] / _PIXELS_BETWEEN_MOMENTS)
        count = max(1, min(math.ceil(per_pair * (t(end) - t(start))), most))
        return [t(start + (end - start) * Fraction(2 * index + 1, 2 * count)) for index in range(count)]


def _shot_of(span: Span[Planes], near: Sequence[Span[Planes]]) -> Sequence[Span[Planes]]:
    index, cuts = near.index(span), [place + 1 for place, other in enumerate(near) if other.ends_in_cut]
    start = max((cut for cut in cuts if cut <= index), default=0)
    return near[start : min((cut for cut in cuts if cut > index), default=len(near))]


def _travel(window: Window[Planes]) -> float:
    """How many pixels the fastest things move."""
    assert window.second
    flow = quick_flow(window.first.picture.thumbnail.yuv[..., 0], window.second.picture.thumbnail.yuv[..., 0])
    shrink = window.first.picture.arrays[0].shape[1] / flow.shape[1]
    return float(np.percentile(np.hypot(flow[..., 0], flow[..., 1]), 99.5)) * shrink

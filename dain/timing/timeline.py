"""When each output frame shows, and which source time it shows. Fractions, with no pixels and no I/O."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from dain.errors import InputError
from dain.options import MAX_FACTOR, MAX_RATE, Settings

from .spans import Picture, Span, Window
from .spans import SourceFrame as SourceFrame
from .time_map import TimeMap


class Slot(NamedTuple):
    """One output frame: when it shows, for how long, and the moment of the source that it shows."""

    time: Fraction
    duration: Fraction
    source_time: Fraction


@dataclass(frozen=True)
class Timeline:
    """Places the output's frames. Each span is planned alone, so any part of a job can be redone alone."""

    time_map: TimeMap
    first: Fraction  # The first frame's source time.
    rate: Fraction  # Of the output. An average where it varies.
    parts: int | None  # Each span is split into this many frames. None puts frames on a steady grid instead.
    shortest: Fraction = Fraction(0)  # A span is split no finer than the output can store,
    longest: Fraction | None = None  # and no coarser.
    still: Fraction | None = None  # The first frame of a pair that is further apart than this is held,
    step: Fraction = Fraction(0)  # but for so many seconds of the source, in which it moves to the second.

    def output_length(self, start: Fraction, end: Fraction) -> Fraction:
        return self.time_map.output_time(end) - self.time_map.output_time(start)

    def slots(self, span: Span[Picture]) -> Iterator[Slot]:
        start, end = self.time_map.output_time(span.start), self.time_map.output_time(span.end)
        if self.parts is None:
            anchor, duration = self.time_map.output_time(self.first), 1 / self.rate
            lowest, limit = math.ceil((start - anchor) / duration), (end - anchor) / duration
            # The last frame is there only if at least half of it fits, which ends the output nearest to the source.
            indices = range(lowest, max(1, math.floor(limit + Fraction(1, 2))) if span.is_last else math.ceil(limit))
        else:
            parts = min(self.parts, max(1, (end - start) // self.shortest)) if self.shortest else self.parts
            parts = max(parts, math.ceil((end - start) / self.longest)) if self.longest else parts
            anchor, duration, indices = start, (end - start) / parts, range(parts)
        for index in indices:
            time = anchor + index * duration
            yield Slot(time, duration, self.time_map.source_time(time))

    def t(self, window: Window[Picture], source_time: Fraction) -> Fraction:
        """How far the picture at a source time has moved from the pair's first frame to its second."""
        if window.second and self.still is not None and window.length > self.still:
            return max(Fraction(0), 1 - (window.second.time - source_time) / self.step)
        return window.t(source_time)


def plan_timeline(settings: Settings, source_rate: Fraction, origin: Fraction, first: Fraction) -> Timeline:
    rate = settings.fps or source_rate * settings.factor
    multiple = rate * settings.slow / source_rate
    if multiple > MAX_FACTOR:
        raise InputError(f"that is {float(multiple):.0f} frames for each source frame, and the limit is {MAX_FACTOR}")
    if rate > MAX_RATE:
        raise InputError(f"that is {float(rate):.0f} frames a second, and the limit is {MAX_RATE}")
    whole = settings.fps is None and multiple.denominator == 1
    return Timeline(TimeMap.steady(origin, settings.slow), first, rate, int(multiple) if whole else None)

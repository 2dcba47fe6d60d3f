"""When each output frame shows, and which source time it shows. Fractions, with no pixels and no I/O."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from dain.errors import InputError
from dain.options import MAX_FACTOR, MAX_RATE, Settings

from .spans import Picture, Span, Window
from .time_map import TimeMap

_ROUNDING = Fraction(1, 16)  # Of an output frame. Two stored frames may disagree by this much on where one lies.
_MAX_BLURRED_FRAMES = 64  # They are all in memory at once.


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
    rate: Fraction  # The output's frame rate, or its average if it varies.
    parts: int | None  # Each span is split into this many frames. None puts frames on a steady grid instead.
    shortest: Fraction = Fraction(0)  # The shortest frame that the output can store.
    longest: Fraction | None = None  # The longest such frame.
    still: Fraction | None = None  # A source frame that lasts longer than this is a still, and is held.
    step: Fraction = Fraction(0)  # A still moves to the next frame in its last so many seconds.
    exposure: Fraction = Fraction(0)  # Seconds of the output for which the shutter is open.
    stretch: Fraction = Fraction(1)  # Lengthens the pictures' timing, so that a loop has whole frames.
    stops: bool = False  # The last picture gets one output frame, and is not held for the rest of its time.

    @functools.cached_property
    def _anchor(self) -> Fraction:
        return self.time_map.output_time(self.first)

    def output_time(self, source_time: Fraction) -> Fraction:
        time = self.time_map.output_time(source_time)
        return time if self.stretch == 1 else self._anchor + (time - self._anchor) * self.stretch

    def source_time(self, output_time: Fraction) -> Fraction:
        time = output_time if self.stretch == 1 else self._anchor + (output_time - self._anchor) / self.stretch
        return self.time_map.source_time(time)

    def output_length(self, start: Fraction, end: Fraction) -> Fraction:
        return self.output_time(end) - self.output_time(start)

    @property
    def exposure_reach(self) -> Fraction:
        """The most seconds of the source that the shutter sees on either side of an output frame's time."""
        return self.exposure / 2 / self.stretch * self.time_map.top_speed

    def looping_at(self, end: Fraction) -> "Timeline":
        """This timeline, stretched so that a loop has a whole number of frames, and so an even step across its seam."""
        frames = self.output_length(self.first, end) * self.rate
        return self if self.parts else dataclasses.replace(self, stretch=max(1, round(frames)) / frames)

    def slots(self, span: Span[Picture]) -> Iterator[Slot]:
        start, end = self.output_time(span.start), self.output_time(span.end)
        if self.parts is None:
            anchor, duration = self._anchor, 1 / self.rate
            lowest, limit = math.ceil((start - anchor) / duration), (end - anchor) / duration
            # The last frame is there only if at least half of it fits, which ends the output nearest to the source.
            indices = range(lowest, max(1, math.floor(limit + Fraction(1, 2))) if span.is_last else math.ceil(limit))
            if self.stops and span.is_last:
                indices = range(lowest, lowest + 1)
        else:
            # It is the file's frames that are split, also where the pictures in their fields have other times.
            anchor, stored_end = map(self.output_time, span.frame.stored) if span.frame.stored else (start, end)
            duration = (stored_end - anchor) / self._parts_of(stored_end - anchor, self.parts)
            indices = range(*(math.ceil((edge - anchor) / duration - _ROUNDING) for edge in (start, end)))
            if self.stops and span.is_last and indices:  # Where the rate varies, the last frame may be a long still.
                yield Slot(anchor + indices[0] * duration, min(duration, 1 / self.rate), span.start)
                return
        for index in indices:
            time = anchor + index * duration
            # Along a ramp, the way there and back may miss by a rounding error.
            yield Slot(time, duration, min(max(self.source_time(time), span.start), span.end))

    def _parts_of(self, length: Fraction, wanted: int) -> int:
        parts = min(wanted, max(1, length // self.shortest)) if self.shortest else wanted
        return max(parts, math.ceil(length / self.longest)) if self.longest else parts

    def t(self, window: Window[Picture], source_time: Fraction) -> Fraction:
        """How far the picture at a source time has moved from the pair's first frame to its second."""
        if window.second and self.still is not None and window.length > self.still:
            return max(Fraction(0), 1 - (window.second.time - source_time) / self.step)
        return window.t(source_time)


def plan_timeline(
    settings: Settings, source_rate: Fraction, origin: Fraction, first: Fraction, zero: Fraction = Fraction(0)
) -> Timeline:
    """`origin` is the source time that becomes 0, and `zero` the one from which the user counts a ramp's times."""
    time_map = TimeMap.steady(origin, settings.slow)
    if settings.ramp:
        time_map = TimeMap(origin, tuple((zero + time, speed) for time, speed in settings.ramp))
    rate = settings.fps or source_rate * settings.factor
    multiple = rate * time_map.slowest / source_rate
    if multiple > MAX_FACTOR:
        raise InputError(f"that is {float(multiple):.0f} frames for each source frame, and the limit is {MAX_FACTOR}")
    if rate > MAX_RATE:
        raise InputError(f"that is {float(rate):.0f} frames a second, and the limit is {MAX_RATE}")
    whole = settings.fps is None and time_map.slow is not None and multiple.denominator == 1
    parts, exposure = int(multiple) if whole else None, settings.shutter / 360 / rate
    timeline = Timeline(time_map, first, rate, parts, exposure=exposure, stops=settings.last == "stop")
    if (blurred := 2 * timeline.exposure_reach * source_rate) > _MAX_BLURRED_FRAMES:
        raise InputError(
            f"--shutter would blur {round(blurred)} frames into one, and the limit is {_MAX_BLURRED_FRAMES}"
        )
    return timeline

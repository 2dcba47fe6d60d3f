"""Which output time comes from which pair of frames, at which t. Exact fractions; no pixels and no I/O."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

from dain.errors import InputError
from dain.options import MAX_FACTOR, MAX_RATE, Settings

from .time_map import TimeMap

Picture = TypeVar("Picture")

# A run of equal frames that lasts longer than this is a hold, whatever the frame rate. It is also as far as the
# fate of a frame can depend on the frames around it.
LONGEST_REPEAT = Fraction(1, 2)
_REPEAT_FRAMES, _REPEAT_SECONDS = 4, Fraction(1, 5)


@dataclass(frozen=True, eq=False)
class SourceFrame(Generic[Picture]):
    """A picture that shows from `time` until `end`, which is the next frame's time."""

    time: Fraction
    end: Fraction
    picture: Picture


@dataclass(frozen=True, eq=False)
class Span(Generic[Picture]):
    """The time of one source frame, and the pair that fills it. With no `second`, `first` is held."""

    start: Fraction
    end: Fraction
    first: SourceFrame[Picture]
    second: SourceFrame[Picture] | None
    ends_in_cut: bool = False
    is_last: bool = False

    @property
    def replaces_repeat(self) -> bool:
        return self.start != self.first.time


class Slot(NamedTuple):
    """One output frame: when it shows, for how long, and how far it lies from the pair's first frame to its second."""

    time: Fraction
    duration: Fraction
    t: Fraction


def spans(
    frames: Iterable[SourceFrame[Picture]],
    is_cut: Callable[[Picture, Picture], bool] | None,
    is_repeat: Callable[[Picture, Picture], bool] | None,
) -> Iterator[Span[Picture]]:
    """One span for each frame. A short run of repeats becomes one long pair, unless a cut or the end follows it."""
    run: list[SourceFrame[Picture]] = []
    holding = False
    for frame in frames:
        if not run:
            run = [frame]
        elif is_repeat and is_repeat(run[-1].picture, frame.picture):
            run.append(frame)
            holding = holding or not _is_short(run)
            if holding:
                yield from _neighbours(run)
                run = [frame]
        else:
            if is_cut and is_cut(run[-1].picture, frame.picture):
                yield from _neighbours(run)
                yield Span(run[-1].time, run[-1].end, run[-1], None, ends_in_cut=True)
            else:
                yield from (Span(member.time, member.end, run[0], frame) for member in run)
            run, holding = [frame], False
    if run:
        yield from _neighbours(run)
        yield Span(run[-1].time, run[-1].end, run[-1], None, is_last=True)


def _is_short(run: list[SourceFrame[Picture]]) -> bool:
    seconds = run[-1].end - run[0].time
    return seconds <= LONGEST_REPEAT and (len(run) <= _REPEAT_FRAMES or seconds <= _REPEAT_SECONDS)


def _neighbours(run: list[SourceFrame[Picture]]) -> Iterator[Span[Picture]]:
    for index, frame in enumerate(run[:-1]):
        yield Span(frame.time, frame.end, frame, run[index + 1])


@dataclass(frozen=True)
class Timeline:
    """Places the output's frames. Each span is planned alone, so any part of a job can be redone alone."""

    time_map: TimeMap
    first: Fraction  # The first frame's source time.
    rate: Fraction  # Of the output. An average where it varies.
    parts: int | None  # Each span is split into this many frames. None puts frames on a steady grid instead.
    shortest: Fraction = Fraction(0)  # A span is split no finer than the output can store.

    def output_length(self, start: Fraction, end: Fraction) -> Fraction:
        return self.time_map.output_time(end) - self.time_map.output_time(start)

    def slots(self, span: Span[Picture]) -> Iterator[Slot]:
        start, end = self.time_map.output_time(span.start), self.time_map.output_time(span.end)
        if self.parts is None:
            anchor, step = self.time_map.output_time(self.first), 1 / self.rate
            lowest, limit = math.ceil((start - anchor) / step), (end - anchor) / step
            # The last frame is there only if at least half of it fits, which ends the output nearest to the source.
            indices = range(lowest, max(1, math.floor(limit + Fraction(1, 2))) if span.is_last else math.ceil(limit))
        else:
            parts = min(self.parts, max(1, (end - start) // self.shortest)) if self.shortest else self.parts
            anchor, step, indices = start, (end - start) / parts, range(parts)
        pair_start = self.time_map.output_time(span.first.time)
        pair_length = self.time_map.output_time(span.second.time) - pair_start if span.second else None
        for index in indices:
            time = anchor + index * step
            yield Slot(time, step, (time - pair_start) / pair_length if pair_length else Fraction(0))


def plan_timeline(settings: Settings, source_rate: Fraction, origin: Fraction, first: Fraction) -> Timeline:
    rate = settings.fps or source_rate * settings.factor
    multiple = rate * settings.slow / source_rate
    if multiple > MAX_FACTOR:
        raise InputError(f"that is {float(multiple):.0f} frames for each source frame, and the limit is {MAX_FACTOR}")
    if rate > MAX_RATE:
        raise InputError(f"that is {float(rate):.0f} frames a second, and the limit is {MAX_RATE}")
    whole = settings.fps is None and multiple.denominator == 1
    return Timeline(TimeMap.steady(origin, settings.slow), first, rate, int(multiple) if whole else None)

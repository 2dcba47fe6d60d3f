"""A few seconds of an input, and the same seconds of its result."""

import bisect
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dain.errors import InputError
from dain.jobs.planning.inputs import find_inputs
from dain.jobs.planning.plan import open_source
from dain.jobs.planning.reading import footage_of
from dain.media.source import Frames, Source
from dain.notices import Notices, clock_time
from dain.options import Settings
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.footage import Footage
from dain.pipeline.looping import loop_end
from dain.pipeline.pipeline import Frame, Pipeline
from dain.timing.time_map import TimeMap
from dain.timing.timeline import Timeline, plan_timeline

from .views import Display

DEFAULT_SECONDS = 3
MAX_FRAMES = 1500  # Of either side. A page with more is too heavy for a browser.
_TIMESTAMP_ROUNDING = Fraction(1, 1000)  # Matroska stores milliseconds.
_LENGTH_SLACK = Fraction(1, 10)  # Seconds, on top of a frame of each video.

TimedPictures = Iterator[tuple[Fraction, np.ndarray]]


@dataclass(frozen=True)
class Excerpt:
    """The frames of `source` that start from `start` until before `end`, on its own clock."""

    source: Source
    start: Fraction
    end: Fraction
    notices: Notices

    def frames(self, since: Fraction | None = None) -> Frames:
        start = self.start if since is None else max(since, self.start)
        for frame in self.source.frames(start, self.notices):
            if frame.time >= self.end:
                return
            if frame.time >= self.start:
                yield frame

    @property
    def footage(self) -> Footage:
        whole = footage_of(self.source, self.notices)
        return dataclasses.replace(whole, first=self.start, end=self.end, read=self.frames)

    def pipeline(
        self, settings: Settings, placed: PlacedModel, keep: Callable[[Sequence[np.ndarray]], Frame]
    ) -> Pipeline[Frame]:
        return Pipeline(self.footage, self.timeline(settings), settings, placed, keep, self.notices)

    def timeline(self, settings: Settings) -> Timeline:
        timeline = plan_timeline(settings, self.source.clock.rate, self.start, self.start, self.source.zero)
        return timeline.looping_at(self.end) if settings.loop else timeline


def open_clip(name: str, settings: Settings, notices: Notices) -> Source:
    """The whole of a video or a sequence of images. `input_fps` counts only for images."""
    inputs = find_inputs(name)
    if inputs.kind == "pipe":
        raise InputError(f"{inputs.name} is a pipe, and compare reads its inputs more than once; save it to a file")
    if inputs.kind == "batch":
        raise InputError(f"{name} is a folder or pattern of videos; name one of them")
    rate = settings.input_fps if inputs.kind == "images" else None
    return open_source(inputs, Settings(input_fps=rate, allow_damage=settings.allow_damage), notices)


def choose_excerpt(source: Source, settings: Settings, notices: Notices) -> Excerpt:
    """The part that `start` and `end` ask for, moved to the frames' own edges."""
    start = max(source.zero + (settings.start or 0), source.first)
    end = start + DEFAULT_SECONDS if settings.end is None else source.zero + settings.end
    if settings.loop and settings.end is None:  # Three seconds of a loop are no loop.
        end = _end_of(source)
    end = min(end, _end_of(source))
    check_frame_count((end - start) * source.clock.rate)
    edges = [(frame.time, frame.end) for frame in Excerpt(source, start, end, notices).frames()] if start < end else []
    if not edges:
        length = clock_time(_end_of(source) - source.zero)
        raise InputError(f"{source.name} has no frames in the chosen part; it lasts {length}")
    excerpt = Excerpt(source, edges[0][0], edges[-1][1], notices)
    return dataclasses.replace(excerpt, end=loop_end(excerpt.footage, settings)) if settings.loop else excerpt


def check_frame_count(count: Fraction) -> None:
    if count > MAX_FRAMES:
        raise InputError(
            f"that is {round(count)} frames, and a page holds {MAX_FRAMES}; shorten the part with --start and --end"
        )


class RenderedResult:
    """The result as `dain interpolate` would make it, before any encoder."""

    def __init__(self, original: Excerpt, settings: Settings, placed: PlacedModel) -> None:
        self._original, self._settings, self._placed = original, settings, placed
        timeline = original.timeline(settings)
        self.rate = timeline.rate
        check_frame_count(timeline.output_length(original.start, original.end) * self.rate)

    def pictures(self, size: tuple[int, int]) -> TimedPictures:
        display = Display(self._original.source.picture)
        pipeline = self._original.pipeline(self._settings, self._placed, lambda planes: display.frame(planes, size))
        for step, pixels in pipeline.frames():
            if step.slot and pixels is not None:
                yield step.slot.source_time, pixels


class StoredResult:
    """A finished result, of the whole input or of just the chosen part. Its length says which.

    For any other part, `begins` is the --start that made it.
    """

    def __init__(self, original: Excerpt, settings: Settings, result: Source, begins: Fraction | None) -> None:
        self._original, time_map = original, original.timeline(settings).time_map
        self.rate = result.clock.rate
        slack = (_LENGTH_SLACK + 1 / original.source.clock.rate) * time_map.slowest + 1 / self.rate
        if begins is None:
            origin = _find_origin(original, result, time_map, slack)
        else:
            origin = _first_frame_from(original.source, original.source.zero + begins, original.notices)
        self._time_map = dataclasses.replace(time_map, origin=origin)
        start, end = (result.first + self._time_map.output_time(time) for time in (original.start, original.end))
        if start < result.first or end > _end_of(result) + slack:
            raise InputError(f"{result.name} does not cover the chosen part; choose another with --start and --end")
        check_frame_count((end - start) * self.rate)
        self._excerpt = Excerpt(result, start - _TIMESTAMP_ROUNDING, end - _TIMESTAMP_ROUNDING, original.notices)

    def pictures(self, size: tuple[int, int]) -> TimedPictures:
        result = self._excerpt.source
        display = Display(result.picture)
        original_times = [frame.time for frame in self._original.frames()]
        for frame in self._excerpt.frames():
            time, end = (self._time_map.source_time(edge - result.first) for edge in (frame.time, frame.end))
            # Rounding must not part a frame from its original, or the two sides would change one step apart.
            slack = min(_TIMESTAMP_ROUNDING, (end - time) / 3)
            nearest = original_times[min(bisect.bisect_left(original_times, time - slack), len(original_times) - 1)]
            yield nearest if abs(nearest - time) <= slack else time, display.frame(frame.picture, size)


def _find_origin(original: Excerpt, result: Source, time_map: TimeMap, slack: Fraction) -> Fraction:
    """The original's time at the result's first frame."""
    source = original.source
    length = _end_of(result) - result.first
    parts = [(source.first, _end_of(source)), (original.start, _end_of(source)), (original.start, original.end)]
    miss, start = min((abs(time_map.output_time(b) - time_map.output_time(a) - length), a) for a, b in parts)
    if miss > slack:
        raise InputError(
            f"{result.name} lasts {clock_time(length)} and {source.name} lasts "
            f"{clock_time(_end_of(source) - source.first)}, so they cannot play in step; "
            "pass --slow or --ramp if its speed was changed, or --output-start if it is a part"
        )
    return start


def _first_frame_from(source: Source, time: Fraction, notices: Notices) -> Fraction:
    frames = Excerpt(source, time, _end_of(source), notices).frames() if time < _end_of(source) else iter(())
    return next((frame.time for frame in frames), time)


def _end_of(source: Source) -> Fraction:
    assert source.end is not None, "only a pipe has no known end"
    return source.end

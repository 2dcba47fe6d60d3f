"""The pipeline for players and frame servers, which ask for frames by number and in any order."""

import concurrent.futures
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Generic, NamedTuple

import numpy as np

from dain.analysis.cuts import Verdict
from dain.media.picture import PictureFormat
from dain.notices import Notices
from dain.options import Settings
from dain.timing.clock import Clock
from dain.timing.numbering import NEIGHBOURS, Numbering
from dain.timing.spans import SourceFrame, Span
from dain.timing.time_map import TimeMap
from dain.timing.timeline import Slot, Timeline

from .colour.linear import planes_of
from .device.placement import PlacedModel
from .device.renderer import Rendered
from .footage import Footage, Planes
from .pipeline import Frame, Pipeline
from .steps import Step, sharp_moment

# How many source frames, and verdicts on pairs, are cached: one request's, and as many for requests out of order.
_CACHE_SIZE = 2 * len(NEIGHBOURS)
_MILLISECOND = Fraction(1, 1000)


class InputFrame(NamedTuple):
    """A source frame. It is read only if it is new. Its planes are not copied, so they must never change."""

    read: Callable[[], Sequence[np.ndarray]]
    length: Fraction
    ends_shot: bool | None = None  # Whether a cut follows it. If None, dain looks at the pictures.


class OnDemandPipeline(Generic[Frame]):
    """Makes the same frames as `Pipeline.frames`, one at a time and by number.

    If they are asked for in order, each source frame is encoded once, and each pair's motion is estimated once.

    Any thread may ask, but one worker thread does all the work. CUDA's libraries initialise themselves in each new
    thread, which is not allowed while a graph is being captured.
    """

    def __init__(
        self,
        picture: PictureFormat,
        rate: Fraction,
        numbering: Numbering,
        settings: Settings,
        placed: PlacedModel,
        keep: Callable[[Sequence[np.ndarray]], Frame],
        notices: Notices,
    ) -> None:
        zero, self._numbering = Fraction(0), numbering
        self._clock = Clock(_MILLISECOND, 0, rate, snaps=True, constant=False)
        timeline = Timeline(TimeMap.steady(zero), zero, rate * numbering.ratio, None)
        timeline = dataclasses.replace(timeline, still=self._clock.still, step=1 / rate)
        footage = Footage(picture, rate, zero, None, lambda _: ())  # Source frames come with each request instead.
        self._pipeline = Pipeline(footage, timeline, settings, placed, keep, notices)
        self._judge_cut = functools.lru_cache(_CACHE_SIZE)(self._pipeline.judge_cut)
        self._moves = functools.lru_cache(_CACHE_SIZE)(self._pipeline.moves)
        self._renderer = self._pipeline.renderer()
        self._new_planes = planes_of(picture)
        self._pictures: dict[int, Planes] = {}
        self._span: tuple[int, Span[Planes]] | None = None
        self._next: tuple[int, Iterator[Rendered]] | None = None
        self._worker = concurrent.futures.ThreadPoolExecutor(1, "dain network")

    def frame(self, number: int, neighbours: Sequence[InputFrame]) -> Frame | None:
        """The output frame `number`, or None if that is just its source frame.

        `neighbours` are the source frames that `Numbering.neighbours` lists for it.
        """
        return self._worker.submit(self._frame, number, neighbours).result()

    def __del__(self) -> None:
        if hasattr(self, "_renderer"):
            self._renderer.close()

    def _frame(self, number: int, neighbours: Sequence[InputFrame]) -> Frame | None:
        source = self._numbering.source_of(number)
        if not self._span or self._span[0] != source:
            self._span, self._next = (source, self._plan(source, neighbours)), None
        started, self._next = self._next, None  # A failure leaves nothing half done.
        if started and started[0] == number:
            frames = started[1]
        else:  # While the caller takes this frame, a GPU goes on with the rest of the pair's.
            step = functools.partial(_step, self._pipeline.timeline, self._numbering, self._span[1])
            frames = self._renderer.render(map(step, range(number, self._numbering.outputs_of(source).stop)))
        _, planes = next(frames)
        self._next = number + 1, frames
        return None if planes is None else self._pipeline.keep(planes)

    def _plan(self, source: int, neighbours: Sequence[InputFrame]) -> Span[Planes]:
        numbers, layout = self._numbering.neighbours(source), self._pipeline.footage.picture.layout
        for number, frame in zip(numbers, neighbours, strict=True):
            is_kept = number in self._pictures
            self._pictures[number] = self._pictures.pop(number) if is_kept else self._new_planes(frame.read(), layout)
        self._pictures = dict(list(self._pictures.items())[-_CACHE_SIZE:])
        pictures = [self._pictures[number] for number in numbers]
        marks = {picture: frame.ends_shot for picture, frame in zip(pictures, neighbours, strict=True)}

        def judge_cut(first: Planes, second: Planes) -> Verdict:
            return self._judge_cut(first, second) if (mark := marks[first]) is None else Verdict(mark)

        times = itertools.accumulate((self._steady(frame.length) for frame in neighbours), initial=Fraction(0))
        edges = itertools.pairwise(times)
        frames = [SourceFrame(time, end, picture) for (time, end), picture in zip(edges, pictures, strict=True)]
        return list(self._pipeline.spans(frames, judge_cut, self._moves))[numbers.index(source)]

    def _steady(self, length: Fraction) -> Fraction:
        """Undoes the rounding of a container's times, as reading the file would."""
        usual = 1 / self._clock.rate
        return usual if abs(length - usual) <= self._clock.tolerance else length


def _step(timeline: Timeline, numbering: Numbering, span: Span[Planes], number: int) -> Step:
    length = span.end - span.start
    time = span.start + numbering.offset_in_source(number) * length
    slot = Slot(time, length / numbering.ratio, time)
    return Step(span, slot, sharp_moment(timeline, span, slot))

"""The way of a live source: each pair is made and handed on as its second frame comes, for as long as time allows."""

import copy
import dataclasses
import itertools
import time
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from dain.timing.pace import Effort, Pacer
from dain.timing.spans import SourceFrame, Span, Window
from dain.timing.timeline import Slot

from .device.model_settings import choose_model_settings
from .device.renderer import Rendered, Renderer
from .footage import Planes
from .steps import Moment, Step, sharp_moment

if TYPE_CHECKING:
    from .pipeline import Pipeline

_WARM_UP_PAIRS_ON_CUDA = 3  # One loads the kernels, and two more capture a graph for each slot of the model's stream.


class Arrival(NamedTuple):
    """The frame's `end` is a guess, since the next frame has not come."""

    frame: SourceFrame[Planes]
    at: float


def stamp(frame: SourceFrame[Planes]) -> Arrival:
    return Arrival(frame, time.monotonic())


class LiveRun:
    def __init__(self, pipeline: "Pipeline") -> None:
        self._pipeline = pipeline
        chosen = choose_model_settings(pipeline.placed.model, pipeline.footage.picture, pipeline.settings)
        self._pacer = Pacer((chosen.scale, *chosen.smaller_scales), pipeline.may_drop)
        self._scale = self._pacer.scale
        self._renderer: Renderer | None = None
        self._written_until: Fraction | None = None  # The output time of the last slot that was dealt with.
        self._earlier: Planes | None = None  # The picture before the next pair.

    def render(self, arrivals: Iterable[Arrival]) -> Iterator[Rendered]:
        arrivals = iter(arrivals)
        if (first := next(arrivals, None)) is None:
            return
        previous = first.frame
        try:
            self._load_scale(previous)
            yield from ((step, None) for step in self._opening_step(previous))
            while True:
                asked_at, cpu_seconds = time.monotonic(), time.thread_time()
                if (arrival := next(arrivals, None)) is None:
                    break
                if arrival.frame.time > previous.time:  # A field's time is a guess too, and may prove too late.
                    # Decoding in this thread is work, and not a wait.
                    waited = max(0, arrival.at - asked_at - (time.thread_time() - cpu_seconds))
                    has_rendered = yield from self._pair(previous, arrival.frame, waited)
                    self._pacer.record(time.monotonic() - asked_at - waited, has_rendered)
                    previous = arrival.frame
            yield from ((step, None) for step in self._steps(next(self._pipeline.spans([previous])), Effort.REPEAT))
        finally:
            self._close_renderer()

    def _pair(
        self, first: SourceFrame[Planes], second: SourceFrame[Planes], waited: float
    ) -> Generator[Rendered, None, bool]:
        """The frames between the two, and then the second. Returns whether the network ran."""
        effort = self._pacer.plan(float(second.time - first.time), waited)
        self._report(effort)
        pair = [dataclasses.replace(first, end=second.time), second]
        span = next(self._pipeline.spans(pair, earlier=self._earlier))
        self._earlier = first.picture
        steps = self._steps(span, effort)
        steps += self._opening_step(second, effort)
        has_rendered = any(step.is_generated for step in steps)
        yield from self._renderer.render(steps) if self._renderer else ((step, None) for step in steps)
        if self._pacer.scale != self._scale:
            self._load_scale(second)
        return has_rendered

    def _opening_step(self, frame: SourceFrame[Planes], effort: Effort = Effort.REPEAT) -> list[Step]:
        """The frame itself, if the output has a slot for it. The span that it is counted in comes with the next."""
        frame = dataclasses.replace(frame, frames_read=0)
        span = Span(frame, Window(frame))
        slots = itertools.islice(self._pipeline.timeline.slots(span), 1)
        return self._steps(span, effort, [slot for slot in slots if slot.source_time == frame.time])

    def _steps(self, span: Span[Planes], effort: Effort, slots: Iterable[Slot] | None = None) -> list[Step]:
        timeline, steps = self._pipeline.timeline, []
        for slot in timeline.slots(span) if slots is None else slots:
            if self._written_until is None or slot.time > self._written_until:
                self._written_until = slot.time
                if effort is Effort.RENDER:
                    steps.append(Step(span, slot, sharp_moment(timeline, span, slot)))
                elif effort is Effort.REPEAT:
                    steps.append(Step(span, slot, (Moment(span.window, 0),)))
        return steps or [Step(span, None)]

    def _load_scale(self, frame: SourceFrame[Planes]) -> None:
        """Runs the network once for nothing, since its first frames take far longer than the others."""
        self._close_renderer()
        self._scale, pipeline = self._pacer.scale, self._pipeline
        if self._scale is None:
            return
        settings = dataclasses.replace(pipeline.settings, scale=self._scale)
        self._renderer = dataclasses.replace(pipeline, settings=settings).renderer()
        count = _WARM_UP_PAIRS_ON_CUDA if pipeline.placed.device.type == "cuda" else 1
        copies = [frame.showing(copy.copy(frame.picture)) for _ in range(count + 1)]
        for window in itertools.starmap(Window, itertools.pairwise(copies)):
            list(self._renderer.render([Step(Span(window.first, window), None, (Moment(window, 0.5),))]))

    def _close_renderer(self) -> None:
        if self._renderer:
            self._renderer.close()
        self._renderer = None

    def _report(self, effort: Effort) -> None:
        notices, before, now = self._pipeline.notices, self._scale, self._pacer.scale
        if effort is Effort.DROP:
            notices.add("cannot keep up even with source frames alone, so some are dropped")
        if now == before:
            if effort is Effort.REPEAT and now is not None:
                notices.add("could not keep up for a moment, so source frames were passed on in place of new ones")
        elif now is None:
            notices.add(f"cannot keep up at --scale {before:g}, so source frames are passed on in place of new ones")
        elif before is not None and now < before:
            notices.add(f"cannot keep up at --scale {before:g}; going on at {now:g}, which follows less detail")
        else:
            notices.add(f"trying --scale {now:g} again, in case the machine is less busy now")

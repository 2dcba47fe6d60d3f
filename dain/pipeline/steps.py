"""From spans of the source to the list of frames to make."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dain.timing.spans import Span, Window
from dain.timing.timeline import Slot, Timeline

from .footage import Planes


class Moment(NamedTuple):
    """The picture at t between a window's pair, and its share of an output frame. At t = 0 it is a source frame."""

    window: Window[Planes]
    t: float
    weight: float = 1.0


class Step(NamedTuple):
    """One output frame: the sum of its moments. A span with no frames gets one step with no slot, to be counted."""

    span: Span[Planes]
    slot: Slot | None
    moments: tuple[Moment, ...] = ()

    @property
    def is_generated(self) -> bool:
        """False for a source frame, which is copied."""
        return len(self.moments) > 1 or any(moment.t for moment in self.moments)


def is_held(window: Window[Planes]) -> bool:
    return window.second is None or window.first.picture.equals(window.second.picture)


def sharp_moment(timeline: Timeline, span: Span[Planes], slot: Slot) -> tuple[Moment, ...]:
    t = timeline.t(span.window, slot.source_time)
    return (Moment(span.window, 0.0 if t == 0 or is_held(span.window) else float(t)),)


def plan_steps(
    spans: Iterable[Span[Planes]], timeline: Timeline, moments: Callable[[Span[Planes], Slot], tuple[Moment, ...]]
) -> Iterator[Step]:
    for span in spans:
        slot = None
        for slot in timeline.slots(span):
            yield Step(span, slot, moments(span, slot))
        if slot is None:
            yield Step(span, None)

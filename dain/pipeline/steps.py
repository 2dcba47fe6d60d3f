"""From spans of the source to the list of frames to make."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dain.media.picture import Layout
from dain.timing import cuts
from dain.timing.spans import Span, Window
from dain.timing.timeline import Slot, Timeline


class Planes:
    """One picture. Its arrays may belong to a decoder, so they are never written to."""

    def __init__(self, arrays: Sequence[np.ndarray], layout: Layout) -> None:
        self.arrays = arrays
        self.layout = layout

    @functools.cached_property
    def thumbnail(self) -> cuts.Thumbnail:
        return cuts.thumbnail_of_planes(self.arrays, self.layout.peak, gbr=self.layout.family == "rgb")

    def equals(self, other: "Planes") -> bool:
        # A few rows settle it for nearly every pair.
        pairs = list(zip(self.arrays, other.arrays, strict=True))
        return all(np.array_equal(mine[::rows], theirs[::rows]) for rows in (64, 1) for mine, theirs in pairs)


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


def plan_steps(spans: Iterable[Span[Planes]], timeline: Timeline) -> Iterator[Step]:
    for span in spans:
        held, slot = is_held(span.window), None
        for slot in timeline.slots(span):
            t = Fraction(0) if held else timeline.t(span.window, slot.source_time)
            yield Step(span, slot, (Moment(span.window, float(t)),))
        if slot is None:
            yield Step(span, None)

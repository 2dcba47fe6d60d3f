"""From source frames to the list of frames to make."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dain.media.picture import Layout
from dain.options import Settings
from dain.timing import cuts
from dain.timing.timeline import Slot, SourceFrame, Span, Timeline, spans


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


class Step(NamedTuple):
    """One output frame. With t = 0 it is the span's first picture. A span with no frames gets one step with no slot."""

    span: Span[Planes]
    slot: Slot | None
    t: float


def find_spans(frames: Iterable[SourceFrame[Planes]], settings: Settings) -> Iterator[Span[Planes]]:
    return spans(
        frames,
        is_cut=(lambda a, b: cuts.is_cut(a.thumbnail, b.thumbnail)) if settings.cuts else None,
        is_repeat=(lambda a, b: cuts.is_repeat(a.thumbnail, b.thumbnail)) if settings.dedup else None,
    )


def plan_steps(found: Iterable[Span[Planes]], timeline: Timeline) -> Iterator[Step]:
    for span in found:
        still = span.second is None or span.first.picture.equals(span.second.picture)
        empty = True
        for slot in timeline.slots(span):
            empty = False
            yield Step(span, slot, 0.0 if still else float(slot.t))
        if empty:
            yield Step(span, None, 0.0)

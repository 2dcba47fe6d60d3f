"""The one way from source frames to output frames. Files, pipes, arrays and the compare page all take it."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic

import numpy as np

from dain.media.picture import PictureFormat
from dain.notices import Notices
from dain.options import Settings
from dain.timing import cuts
from dain.timing.spans import LONGEST_REPEAT, SourceFrame, Span, find_spans, widen_windows
from dain.timing.timeline import Timeline

from .placement import PlacedModel
from .renderer import Frame, Renderer
from .steps import Planes, Step, plan_steps
from .threads import Threads
from .view import choose_view

# Each queue holds about this many pixels, within these numbers of frames.
_QUEUED_PIXELS, _FEWEST_QUEUED, _MOST_QUEUED = 8 * 1920 * 1080, 2, 8
_LONGEST_CURVED_SECONDS, _LONGEST_CURVED_FRAMES = Fraction(1, 2), 2


@dataclass(frozen=True)
class Footage:
    """What the pipeline needs of its input. `read(since)` gives its frames from the one that shows at that time."""

    picture: PictureFormat
    rate: Fraction
    read: Callable[[Fraction], Iterable[SourceFrame[list[np.ndarray]]]]
    can_reread: bool = True  # False for a pipe, which gives its frames once, and may keep its reader waiting.


@dataclass(frozen=True)
class Pipeline(Generic[Frame]):
    """`keep` copies an output frame's planes, which are only lent to it, into whatever the caller wants."""

    footage: Footage
    timeline: Timeline
    settings: Settings
    placed: PlacedModel
    keep: Callable[[Sequence[np.ndarray]], Frame]
    notices: Notices

    def frames(
        self, since: Fraction | None = None, until: Fraction | None = None, threads: Threads | None = None
    ) -> Iterator[tuple[Step, Frame | None]]:
        """The output of the source frames that start in since..until. It does not depend on where that stretch lies.

        With `threads`, each link runs ahead in a thread of its own. Otherwise all run in the caller's, on demand.
        """
        since = self.timeline.first if since is None else since
        picture = self.footage.picture
        depth = min(max(_QUEUED_PIXELS // (picture.width * picture.height), _FEWEST_QUEUED), _MOST_QUEUED)
        ahead = threads.ahead if threads else lambda name, items, *_: items

        decoded = ahead("decode", self.source_frames(since - self._reach), depth, not self.footage.can_reread)
        steps = ahead("cuts", self.steps(self.spans(decoded), since, until), depth)
        return ahead("network", self.render(steps), depth)

    def source_frames(self, since: Fraction) -> Iterator[SourceFrame[Planes]]:
        for frame in self.footage.read(since):
            yield SourceFrame(frame.time, frame.end, Planes(frame.picture, self.footage.picture.layout))

    def spans(self, frames: Iterable[SourceFrame[Planes]]) -> Iterator[Span[Planes]]:
        if self.settings.dedup:
            frames = _mark_repeats(frames)
        spans = find_spans(frames, _is_cut if self.settings.cuts else None)
        return widen_windows(spans, _moves, self._longest_curved) if self._curves else spans

    def steps(self, spans: Iterable[Span[Planes]], since: Fraction, until: Fraction | None) -> Iterator[Step]:
        spans = itertools.dropwhile(lambda span: span.start < since, spans)
        return plan_steps(itertools.takewhile(lambda span: until is None or span.start < until, spans), self.timeline)

    def render(self, steps: Iterable[Step]) -> Iterator[tuple[Step, Frame | None]]:
        view = choose_view(self.placed.model, self.footage.picture, self.settings)
        return Renderer(self.placed, view, self.footage.picture, self.keep, self.notices).render(steps)

    @property
    def _curves(self) -> bool:
        return self.settings.curves and self.placed.model.has_curves

    @property
    def _longest_curved(self) -> Fraction:
        longest = max(_LONGEST_CURVED_SECONDS, _LONGEST_CURVED_FRAMES / self.footage.rate)
        return min(longest, self.timeline.still or longest)

    @property
    def _reach(self) -> Fraction:
        """How many seconds back the frames lie that can sway an output frame."""
        return self._curves * self._longest_curved + self.settings.dedup * (1 + self._curves) * LONGEST_REPEAT


def _is_cut(first: Planes, second: Planes) -> bool:
    return cuts.is_cut(first.thumbnail, second.thumbnail)


def _moves(first: Planes, second: Planes) -> bool:
    return not cuts.is_repeat(first.thumbnail, second.thumbnail)


def _mark_repeats(frames: Iterable[SourceFrame[Planes]]) -> Iterator[SourceFrame[Planes]]:
    previous = None
    for frame in frames:
        yield dataclasses.replace(frame, repeats=previous is not None and not _moves(previous.picture, frame.picture))
        previous = frame

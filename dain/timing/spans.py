"""Chooses the source frames from which the time of each source frame is filled.

It never looks at pixels: the tests for cuts and motion are passed in.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, TypeVar

Picture = TypeVar("Picture")
Other = TypeVar("Other")
# Takes a pair, and the pairs just before and after it. The frame after is not read until the test asks for it.
CutTest = Callable[[Picture, Picture, Iterator[tuple[Picture, Picture]]], bool]

# A run of equal frames that lasts longer than this is a hold, whatever the frame rate.
LONGEST_REPEAT = Fraction(1, 2)
_REPEAT_FRAMES, _REPEAT_SECONDS = 4, Fraction(1, 5)
# Beyond this ratio of two intervals, one of them is a gap, and says little of the motion in the other.
_MAX_INTERVAL_RATIO = 4


@dataclass(frozen=True, eq=False)
class SourceFrame(Generic[Picture]):
    """A picture that shows from `time` until `end`, which is the next frame's time."""

    time: Fraction
    end: Fraction
    picture: Picture
    top_first: bool | None = None  # The order of its fields, if the file says that it is interlaced.
    frames_read: int = 1  # How many of the file's frames it counts for. A second field counts for none.
    stored: tuple[Fraction, Fraction] | None = None  # The time and end of the file's frame that held its fields.
    repeats: bool = False  # True if --dedup found it to be a repeat of the frame before it.
    is_last: bool = False  # True for the last frame of a loop. The frames that follow belong to the next lap.

    def showing(self, picture: Other) -> "SourceFrame[Other]":
        return SourceFrame(**{**vars(self), "picture": picture})


@dataclass(frozen=True, eq=False)
class Window(Generic[Picture]):
    """Up to four frames of one shot: a pair, and the frames around it that bend its paths. `first` alone is a hold."""

    first: SourceFrame[Picture]
    second: SourceFrame[Picture] | None = None
    before: SourceFrame[Picture] | None = None
    after: SourceFrame[Picture] | None = None

    @property
    def pictures(self) -> list[Picture]:
        return [frame.picture for frame in (self.before, self.first, self.second, self.after) if frame]

    @functools.cached_property
    def length(self) -> Fraction:
        """The seconds between the pair's two frames."""
        return self.second.time - self.first.time if self.second else Fraction(0)

    def t(self, time: Fraction) -> Fraction:
        """How far a source time lies from the pair's first frame to its second."""
        return (time - self.first.time) / self.length if self.second else Fraction(0)


@dataclass(frozen=True, eq=False)
class Span(Generic[Picture]):
    """The time of one source frame, and the window that fills it. A run of repeats shares one window."""

    frame: SourceFrame[Picture]
    window: Window[Picture]
    ends_in_cut: bool = False
    ends_source: bool = False

    @property
    def start(self) -> Fraction:
        return self.frame.time

    @property
    def end(self) -> Fraction:
        return self.frame.end

    @property
    def is_last(self) -> bool:
        return self.ends_source or self.frame.is_last

    @property
    def replaces_repeat(self) -> bool:
        return self.frame is not self.window.first


def find_spans(
    frames: Iterable[SourceFrame[Picture]], is_cut: CutTest[Picture] | None, earlier: Picture | None = None
) -> Iterator[Span[Picture]]:
    """One span for each frame. A short run of repeats becomes one long pair, unless a cut or the end follows it.

    `earlier` is the picture before these frames, if it is known.
    """
    run: list[SourceFrame[Picture]] = []
    holding = False
    for frame, beside in _with_pairs_beside(iter(frames), earlier):
        if not run:
            run = [frame]
        elif frame.repeats:
            run.append(frame)
            holding = holding or not is_short(run)
            if holding:
                yield from _frame_by_frame(run)
                run = [frame]
        else:
            if is_cut and is_cut(run[-1].picture, frame.picture, beside):
                yield from _frame_by_frame(run)
                yield Span(run[-1], Window(run[-1]), ends_in_cut=True)
            else:
                window = Window(run[0], frame)
                yield from (Span(member, window) for member in run)
            run, holding = [frame], False
    if run:
        yield from _frame_by_frame(run)
        yield Span(run[-1], Window(run[-1]), ends_source=True)


def _with_pairs_beside(
    frames: Iterator[SourceFrame[Picture]], earlier: Picture | None
) -> Iterator[tuple[SourceFrame[Picture], Iterator[tuple[Picture, Picture]]]]:
    """Each frame, and the pairs on both sides of the pair that it ends. They must be read before the next frame."""
    recent = collections.deque([] if earlier is None else [earlier], maxlen=3)
    ahead: list[SourceFrame[Picture]] = []

    def beside() -> Iterator[tuple[Picture, Picture]]:
        if len(recent) == recent.maxlen:
            yield recent[0], recent[1]
        ahead.extend(itertools.islice(frames, 1))
        if ahead:
            yield recent[-1], ahead[0].picture

    while frame := ahead.pop() if ahead else next(frames, None):
        recent.append(frame.picture)
        yield frame, beside()


def is_short(run: list[SourceFrame[Picture]]) -> bool:
    """Whether frames that show one picture are a stall or a drawing on twos or threes, and not a hold."""
    seconds = run[-1].end - run[0].time
    return seconds <= LONGEST_REPEAT and (len(run) <= _REPEAT_FRAMES or seconds <= _REPEAT_SECONDS)


def _frame_by_frame(run: list[SourceFrame[Picture]]) -> Iterator[Span[Picture]]:
    return (Span(frame, Window(frame, following)) for frame, following in itertools.pairwise(run))


def widen_windows(
    spans: Iterable[Span[Picture]], moves: Callable[[Picture, Picture], bool], longest: Fraction
) -> Iterator[Span[Picture]]:
    """Adds the frames on either side of each pair, where both intervals move and neither is a gap.

    An interval of more than `longest` seconds is a gap. That bounds how far a window can reach.
    """

    moves = functools.lru_cache(maxsize=1)(moves)  # Each pair is asked about as the later one, then as the earlier.

    def continues(earlier: Window[Picture], later: Window[Picture]) -> bool:
        if not (earlier.second and later.second and earlier.second is later.first):
            return False
        short, long = sorted((earlier.length, later.length))
        if long > min(longest, short * _MAX_INTERVAL_RATIO):
            return False
        return moves(earlier.first.picture, later.first.picture) and moves(later.first.picture, later.second.picture)

    waiting: list[Span[Picture]] = []
    before = None
    for span in itertools.chain(spans, [None]):
        if waiting and (span is None or span.window is not waiting[0].window):
            window = waiting[0].window
            after = span.window.second if span and continues(window, span.window) else None
            widened = dataclasses.replace(window, before=before, after=after)
            yield from (dataclasses.replace(member, window=widened) for member in waiting)
            waiting, before = [], window.first if after else None
        if span:
            waiting.append(span)

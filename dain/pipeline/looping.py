"""Looping footage. A lap is one pass through it, and the laps before and after supply the frames around the seam."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction

from dain.analysis.repeats import Change, is_stall
from dain.options import Settings
from dain.timing.spans import SourceFrame

from .footage import Footage, Planes, RawFrame
from .still_areas import StillAreas

Read = Callable[[Fraction], Iterable[SourceFrame[Planes]]]

_AN_INSTANT = Fraction(1, 10**9)
_LAPS_AFTER = (1, 2)  # The shortest loops need two, to fill a window.


def loop_end(footage: Footage, settings: Settings) -> Fraction:
    """Where a lap ends: with the footage, or else before a last frame that only repeats the first."""
    assert footage.end is not None, "a pipe's lap ends when the pipe does"

    def frames_before(time: Fraction, reach: Fraction) -> list[RawFrame]:
        earlier = itertools.takewhile(lambda frame: frame.time < time, footage.read(max(footage.first, time - reach)))
        return list(collections.deque(earlier, maxlen=2))

    opening = list(itertools.islice(footage.read(footage.first), 3))
    if len(opening) < 3:
        return footage.end
    # Each read decodes from a keyframe, so the last two frames come from one, unless the last is a long one.
    *before, last = frames_before(footage.end, 2 / footage.rate)
    before = before or frames_before(last.time, _AN_INSTANT)[-1:]
    still_areas = StillAreas(settings.still_mask, footage.picture) if settings.still_mask else None
    seam = [*before, last, *opening[:2]]
    pictures = [footage.planes(frame.picture, footage.picture.layout, still_areas) for frame in seam]
    return last.time if _repeats_first(pictures) else footage.end


def _repeats_first(seam: Sequence[Planes]) -> bool:
    """Whether the last picture is a copy of the first, given the last two and the first two.

    A picture that is held for longer across the seam is deliberate, and does not count.
    """
    before, across, after = (Change(a.thumbnail, b.thumbnail) for a, b in itertools.pairwise(seam))
    return is_stall([across], [before, after])


def laps(read: Read, since: Fraction, first: Fraction, end: Fraction) -> Iterator[SourceFrame[Planes]]:
    for lap in (-1, 0, *_LAPS_AFTER):
        shift = lap * (end - first)
        if since - shift < end:
            for frame in itertools.takewhile(lambda frame: frame.time < end, read(max(first, since - shift))):
                is_last = lap == 0 and frame.end >= end
                yield _shifted(dataclasses.replace(frame, end=min(frame.end, end), is_last=is_last), shift)


def laps_of_pipe(frames: Iterable[SourceFrame[Planes]], reach: Fraction) -> Iterator[SourceFrame[Planes]]:
    """Keeps the first `reach` seconds for after the seam. The first frames go out before the last ones are known."""
    opening: list[SourceFrame[Planes]] = []
    closing: list[SourceFrame[Planes]] = []
    for frame in frames:
        if len(opening) < 3 or opening[-1].time < opening[0].time + reach:
            opening.append(frame)
        closing.append(frame)
        if len(closing) > 2:
            yield closing.pop(0)
    if len(opening) >= 3 and _repeats_first([frame.picture for frame in (*closing, *opening[:2])]):
        closing.pop()
    if closing:
        yield from closing[:-1]
        yield dataclasses.replace(closing[-1], is_last=True)
        end = closing[-1].end
        for lap in _LAPS_AFTER if opening[-1].end >= end else _LAPS_AFTER[:1]:
            yield from (_shifted(frame, lap * (end - opening[0].time)) for frame in opening if frame.time < end)


def _shifted(frame: SourceFrame[Planes], shift: Fraction) -> SourceFrame[Planes]:
    return dataclasses.replace(frame, time=frame.time + shift, end=frame.end + shift)

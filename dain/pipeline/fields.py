"""From frames as a file stores them to the whole pictures that they hold, each at its true time."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from dain.analysis.cadence import PAIRS_EACH_WAY, Evidence, Fields, FrameKind, Reading, choose_reading, examine
from dain.notices import Notices
from dain.options import FieldMode
from dain.timing.clock import NTSC_FIELD, ntsc_fields

from .footage import Footage, RawFrame
from .measures import measure_combing

if TYPE_CHECKING:
    from dain.media.deinterlacer import Deinterlacer

Item = TypeVar("Item")


REACH_FRAMES = PAIRS_EACH_WAY + 6  # A picture depends on at most this many frames before it.
_SMALLEST_SIDE, _MAX_LINES = 8, 1200  # Taller video is never interlaced unless it says so.
_LARGEST_SIDE = 2880  # No larger format has fields or pulldown, and looking for them holds 14 frames in memory.
_LONGEST_FRAME = Fraction(3, 2)  # In ordinary frames. A longer one is held after its fields.
_PROGRESSIVE = Reading(FrameKind.PROGRESSIVE)
# When the film's frame that a frame begins with was shot, in fields from that frame's start. They are 2.5 apart.
_FILM_TIME = {FrameKind.AA: 0, FrameKind.BB: 0.5, FrameKind.BC: -1.5, FrameKind.CD: -1, FrameKind.DD: -0.5}
_FILM_STEP = Fraction(5, 2)


class _Classified(NamedTuple):
    frame: RawFrame
    reading: Reading
    soft_fields: int = 0  # 2 or 3 for a whole frame of film that the file's times show for so many fields.
    continues: bool = True  # False where an edit parts two fields of one picture, though it keeps the cadence.

    def leads_to(self, following: "_Classified") -> bool:
        return self.reading.next == following.reading and self.continues


class _Measured(NamedTuple):
    frame: RawFrame
    evidence: Evidence | None  # What it and the frame before it show.
    ntsc_fields: int | None


class _Picture(NamedTuple):
    time: Fraction
    planes: list[np.ndarray]
    is_film: bool = False


def _with_neighbours(
    items: Iterable[Item], count: int, looks_ahead: bool = True
) -> Iterator[tuple[list[Item], Item, list[Item]]]:
    """Each item with up to `count` that come before it, and as many after if it `looks_ahead`."""
    before, ahead = collections.deque[Item](maxlen=count), collections.deque[Item]()
    rest = iter(items)
    while True:
        ahead.extend(itertools.islice(rest, count * looks_ahead + 1 - len(ahead)))
        if not ahead:
            return
        item = ahead.popleft()
        yield list(before), item, list(ahead)
        before.append(item)


class FieldReader:
    def __init__(self, footage: Footage, mode: FieldMode, notices: Notices, is_live: bool = False) -> None:
        self._footage, self._mode, self._notices, self._is_live = footage, mode, notices, is_live
        self._lead: Fraction | None = None
        self._longest_frame = _LONGEST_FRAME / footage.rate

    def pictures(self, since: Fraction) -> Iterator[RawFrame]:
        picture = self._footage.picture
        frames = self._footage.read(since)
        side = min(picture.width, picture.height)
        if self._mode == "progressive" or side < _SMALLEST_SIDE or (self._mode == "auto" and side > _LARGEST_SIDE):
            yield from frames
            return
        if self._is_live:
            yield from self._live_pictures(frames)
            return
        held: RawFrame | None = None
        frames_read, end, field = 0, self._footage.first, Fraction(0)
        for before, read, after in _with_neighbours(self._readings(frames), 1):
            frame, end = read.frame, read.frame.end
            if frame.time == self._footage.first:
                self._lead = self._lead_of(read)
            frames_read += 1
            last_field, field = field, self._field(frame)
            least_step = min(last_field or field, field) / 2
            for time, planes, is_film in self._split(next(iter(before), None), read, next(iter(after), None)):
                time = time - self._film_lead() if is_film else time
                # Where an edit breaks the cadence, the true times of the two shots may overlap.
                time = max(time, held.time + least_step if held else self._footage.first)
                if not after and held and time >= end:
                    break
                if held:
                    yield dataclasses.replace(held, end=time)
                held = RawFrame(time, frame.end, planes, frames_read=frames_read, stored=self._stored(read))
                frames_read = 0
        if held:
            yield dataclasses.replace(held, end=end, frames_read=held.frames_read + frames_read)

    def _live_pictures(self, frames: Iterable[RawFrame]) -> Iterator[RawFrame]:
        """Goes by earlier frames alone. Undoing pulldown takes later ones, so its mixed frames are deinterlaced."""
        earlier = None
        for frame, (kind, top_first), *_ in self._readings(frames):
            if kind in (FrameKind.INTERLACED, FrameKind.BC, FrameKind.CD):
                self._note_interlacing(frame)
                first, second = self._deinterlacer.fields(earlier, frame.picture, None, top_first)
                middle, stored = frame.time + self._field(frame), (frame.time, frame.end)
                yield RawFrame(frame.time, middle, first, stored=stored)
                yield RawFrame(middle, frame.end, second, frames_read=0, stored=stored)
            else:
                yield frame
            earlier = frame.picture

    def _stored(self, read: _Classified) -> tuple[Fraction, Fraction]:
        """The start and end of the file's frame. For soft pulldown, that is an ordinary frame of two fields."""
        first = self._footage.first
        return (first, first + 2 * NTSC_FIELD) if read.soft_fields else (read.frame.time, read.frame.end)

    def _film_lead(self) -> Fraction:
        """The offset that puts the first film frame at the start of the footage. All other film frames get it too."""
        if self._lead is None:
            self._lead = self._lead_of(next(self._readings(self._footage.read(self._footage.first))))
        return self._lead

    def _lead_of(self, first: _Classified) -> Fraction:
        if first.soft_fields:
            return (first.soft_fields - 2) * NTSC_FIELD / 2
        return Fraction(_FILM_TIME.get(first.reading.kind, 0)) * self._field(first.frame)

    def _field(self, frame: RawFrame) -> Fraction:
        return min(frame.end - frame.time, self._longest_frame) / 2

    def _readings(self, frames: Iterable[RawFrame]) -> Iterator[_Classified]:
        mode, near = self._mode, (PAIRS_EACH_WAY + 1) / self._footage.rate
        if mode in ("tff", "bff"):
            yield from (_Classified(frame, Reading(FrameKind.INTERLACED, mode == "tff")) for frame in frames)
            return
        for before, seen, after in _with_neighbours(self._examined(frames), PAIRS_EACH_WAY, not self._is_live):
            frame = seen.frame
            if soft := _soft_fields(before[-3:], seen, after[:3]):
                yield _Classified(frame, _PROGRESSIVE, soft)
                continue
            since, until, past = frame.time - near, frame.time + near, [*before[1:], seen]
            while past[0].frame.time <= since:
                del past[0]
            while after and after[-1].frame.time >= until:
                del after[-1]
            earlier, later = ([other.evidence for other in side if other.evidence] for side in (past, after))
            reading = choose_reading(earlier, later, frame.top_first, only_pulldown=mode == "telecine")
            yield _Classified(
                frame, reading, continues=reading.kind != FrameKind.BC or not later or later[0].fits(reading)
            )

    def _examined(self, frames: Iterable[RawFrame]) -> Iterator[_Measured]:
        picture, last = self._footage.picture, None
        may_lack_flag = self._footage.may_have_fields and picture.height <= _MAX_LINES
        for frame in frames:
            may_have_fields = frame.top_first is not None or may_lack_flag or self._mode == "telecine"
            fields = (
                Fields(frame.picture[0], picture.layout.peak) if may_have_fields and not picture.is_linear else None
            )
            evidence = examine(last, fields, measure_combing) if last and fields else None
            yield _Measured(frame, evidence, ntsc_fields(frame.end - frame.time))
            last = fields

    def _split(self, before: _Classified | None, read: _Classified, after: _Classified | None) -> Iterator[_Picture]:
        """The pictures that begin in this frame. A film's field whose other half was cut off is deinterlaced."""
        frame, (kind, top_first) = read.frame, read.reading
        if read.soft_fields:
            self._notices.add("the video is film with 3:2 pulldown in its times, so its frames were spaced evenly")
            yield _Picture(self._on_field(frame.time) + (read.soft_fields - 2) * NTSC_FIELD / 2, frame.picture, True)
            return
        if kind == FrameKind.PROGRESSIVE:
            yield _Picture(frame.time, frame.picture)
            return

        def deinterlaced() -> list[list[np.ndarray]]:
            earlier, later = (other.frame.picture if other else None for other in (before, after))
            return self._deinterlacer.fields(earlier, frame.picture, later, top_first)

        field = self._field(frame)
        if kind == FrameKind.INTERLACED:
            self._note_interlacing(frame)
            yield from map(_Picture, [frame.time, frame.time + field], deinterlaced())
            return
        self._notices.add("the video is film with 3:2 pulldown, which was undone; --fields overrules that")
        time = frame.time + Fraction(_FILM_TIME[kind]) * field
        if kind not in (FrameKind.BC, FrameKind.CD):
            yield _Picture(time, frame.picture, True)
            return
        if not (before and before.leads_to(read)):
            yield _Picture(time, deinterlaced()[0], True)
        if not (after and read.leads_to(after)):
            yield _Picture(time + _FILM_STEP * field, deinterlaced()[1], True)
        elif kind == FrameKind.BC:
            top, bottom = (after.frame, frame) if top_first else (frame, after.frame)
            yield _Picture(time + _FILM_STEP * field, _weave(top.picture, bottom.picture), True)

    def _note_interlacing(self, frame: RawFrame) -> None:
        unflagged = ", though it is not marked so" * (self._mode == "auto" and frame.top_first is None)
        self._notices.add(f"the video is interlaced{unflagged}; both fields were deinterlaced (bwdif)", "interlaced")

    def _on_field(self, time: Fraction) -> Fraction:
        """Undoes Matroska's rounding to milliseconds."""
        first = self._footage.first
        fields = ntsc_fields(time - first)
        return time if fields is None else first + fields * NTSC_FIELD

    @functools.cached_property
    def _deinterlacer(self) -> "Deinterlacer":
        from dain.media.deinterlacer import Deinterlacer  # Here, because whole pictures in arrays need no PyAV.

        return Deinterlacer(self._footage.picture)


def _soft_fields(before: Sequence[_Measured], frame: _Measured, after: Sequence[_Measured]) -> int:
    """For how many fields a frame shows, if it is one of four that last two and three by turns. Otherwise 0."""
    lengths = [other.ntsc_fields for other in (*before, frame, *after)]
    if not after and lengths[-4:-1] in ([2, 3, 2], [3, 2, 3]):  # The last frame's length is a guess.
        return lengths[-3] or 0
    fours = (lengths[start : start + 4] for start in range(len(before) + 1))
    return (lengths[len(before)] or 0) if any(four in ([2, 3, 2, 3], [3, 2, 3, 2]) for four in fours) else 0


def _weave(top: Sequence[np.ndarray], bottom: Sequence[np.ndarray]) -> list[np.ndarray]:
    planes = [plane.copy() for plane in top]
    for plane, other in zip(planes, bottom, strict=True):
        plane[1::2] = other[1::2]
    return planes

"""When a video's frames show, as far as its packets tell."""

import array
import collections
import dataclasses
import hashlib
import itertools
import math
import zlib
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer

from dain.media.ffmpeg import exact
from dain.media.read.edit_lists import edit_list_delay
from dain.timing.clock import Clock, fit_clock, plausible_rates

from .program_stream import PROGRAM_STREAM, WAS_UNTIMED, has_borrowed_times, is_counted

WITHOUT_HEADERS = ("mpegts", "mpeg", "h264", "hevc", "mxf")
_CODECS_OF_FFMPEG_9 = (63,)
_VP8_SHOW_FRAME, _VP9_PROFILE, _VP9_SHOW_EXISTING_FRAME, _VP9_SHOW_FRAME = 0x10, 0x30, 0x08, 0x02  # In the first byte.
_MOST_REORDERED = 32  # No frame is stored more packets than this after one that shows later.


class Keyframe(NamedTuple):
    tick: int  # When it shows.
    seek_tick: int
    byte: int | None
    checksum: int | None  # Where its time may be wrong after a seek.

    def and_later(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Takes the video's packets after a seek."""
        if self.checksum is None:
            yield from itertools.dropwhile(lambda p: not p.is_keyframe or p.pts is None or p.pts < self.tick, packets)
            return
        for packet in packets:
            if packet.is_keyframe and zlib.crc32(packet) == self.checksum:
                packet.pts, packet.dts = self.tick, self.seek_tick
                yield packet
                yield from packets


def stated_rates(stream: av.VideoStream) -> list[Fraction]:
    guessed, average, base = map(exact, (stream.guessed_rate, stream.average_rate, stream.base_rate))
    # MPEG-PS times only one frame in each pack. Where frames are small, FFmpeg guesses the rate from those alone.
    is_sparse = stream.container.format.name == PROGRAM_STREAM and guessed and average and guessed < average
    if is_sparse and stream.codec_context.name in ("h264", "hevc") and average == stream.codec_context.framerate:
        return plausible_rates(average, guessed, base)
    return plausible_rates(guessed, average, base)


def stated_step(stream: av.VideoStream) -> int:
    """The ticks from one frame to the next, for frames that have no time."""
    return max(1, round(exact_step(stream)))


def exact_step(stream: av.VideoStream) -> Fraction:
    return 1 / ([*stated_rates(stream), Fraction(25)][0] * (exact(stream.time_base) or 1))


def time_early_frames(
    container: InputContainer, video: av.VideoStream, packets: Iterator[av.Packet]
) -> tuple[list[int], Iterator[av.Packet]]:
    """FFmpeg gives no time to Matroska's frames from before 0. Returns their rising ticks, and all the packets."""
    ahead = list(itertools.islice(packets, 1))
    known: list[int] = []
    if ahead and ahead[0].pts is None and container.format.name.startswith("matroska"):
        while len(known) < _MOST_REORDERED and (packet := next(packets, None)) is not None:
            ahead.append(packet)
            known += [] if packet.pts is None else [packet.pts]
    step, early = float(max(Fraction(1), exact_step(video))), range(len(ahead) - len(known) if known else 0, 0, -1)
    # The known times are rounded to ticks. Together they tell more exactly where the first of them lies.
    first = min(known, default=0)
    errors = [error for tick in known if abs(error := math.remainder(tick - first, step)) <= 1]
    start = first + (max(errors, default=0) + min(errors, default=0)) / 2
    return [round(start - back * step) for back in early], itertools.chain(iter(ahead), packets)


def lacks_display_times(container: InputContainer, stream: av.VideoStream) -> bool:
    """AVI and bare streams store only the order of decoding."""
    bare = bool(av.format.Flags(container.format.flags) & av.format.Flags.no_timestamps)
    return bare or (container.format.name == "avi" and stream.codec_context.has_b_frames)


def header_to_hash(container: InputContainer, video: av.VideoStream) -> bytes:
    """The codec's extradata as FFmpeg 8 gives it. FFmpeg 9 uses longer start codes where it extracts them itself."""
    header = video.codec_context.extradata or b""
    # AVI may or may not store a header. One that was gathered keeps a zero before the next start code.
    kind, has_start_codes = container.format.name, video.codec_context.name in ("h264", "hevc")
    is_gathered = kind in WITHOUT_HEADERS or (kind == "avi" and b"\0\0\0\0\1" in header)
    if is_gathered and has_start_codes and av.library_versions["libavcodec"] >= _CODECS_OF_FFMPEG_9:
        return header.replace(b"\0\0\0\1", b"\0\0\1")
    return header


def _field_ticks(video: av.VideoStream) -> float | None:
    rate = exact(video.codec_context.framerate) or next(iter(stated_rates(video)), None)
    return float(1 / (2 * rate * (exact(video.time_base) or 1))) if rate else None


def _is_never_shown(packet: av.Packet, codec: str) -> bool:
    """VP8, and VP9 from early encoders, have packets that only hold a reference picture for later frames."""
    if codec not in ("vp8", "vp9"):
        return False
    first, last = memoryview(packet)[0], memoryview(packet)[-1]
    if codec == "vp8":
        return not first & _VP8_SHOW_FRAME
    is_superframe = last >> 5 == 0b110  # It ends with a frame that is shown.
    flags = first << 1 if first & _VP9_PROFILE == _VP9_PROFILE else first  # Profile 3 has a reserved bit before them.
    return not is_superframe and not flags & (_VP9_SHOW_EXISTING_FRAME | _VP9_SHOW_FRAME)


class FrameTimes:
    """Takes the video's packets in the order of the file."""

    def __init__(
        self, container: InputContainer, video: av.VideoStream, may_split_fields: bool, early_ticks: list[int]
    ) -> None:
        self._video, self._codec = video, video.codec_context.codec.canonical_name
        self._early_ticks = iter(early_ticks)
        self._earliest: int | None = None  # Hidden frames count too, here and in the sum.
        self._sum_of_durations = 0
        self._time_base = exact(video.time_base) or Fraction(1)
        self._trusts_duration = container.format.name.startswith("mov")
        self._in_decoding_order = lacks_display_times(container, video)
        self._field_ticks = _field_ticks(video) if may_split_fields else None
        self._digest = hashlib.sha256(header_to_hash(container, video))
        self._first_field: av.Packet | None = None
        self._is_counted = is_counted(video)
        self._may_borrow_times = container.format.name == PROGRAM_STREAM and not self._is_counted
        self._previous: av.Packet | None = None
        self._latest: tuple[int, int | None] | None = None  # The start and the end of the frame that shows last.
        self._ticks_in_file_order = array.array("q")
        self._packs = collections.deque([0], maxlen=3)  # The latest bytes at which a frame began.
        self._untimed = 0
        self._next_tick = 0
        self.step = stated_step(video)
        self.keyframes: list[Keyframe] = []

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    @property
    def is_empty(self) -> bool:
        return not self._ticks_in_file_order and not self._untimed

    def add(self, packet: av.Packet) -> None:
        tick = packet.dts if self._in_decoding_order else packet.pts
        # The digest is part of a stored job's identity, so what goes into it must never change.
        moved_by = packet.opaque or 0
        stand_in = self._next_tick if tick is None or moved_by is WAS_UNTIMED else tick - cast(int, moved_by)
        self._digest.update(f"{stand_in} {packet.size} ".encode())
        self._digest.update(packet)
        if not packet.is_discard:
            is_first = self.is_empty
            self._next_tick = stand_in + self.step if is_first else max(self._next_tick, stand_in + self.step)
        self._earliest = stand_in if self._earliest is None else min(self._earliest, stand_in)
        self._sum_of_durations += packet.duration or 0
        if self._is_second_field(packet) or _is_never_shown(packet, self._codec):
            return
        before, self._previous = self._previous, packet
        if packet.pos not in (None, self._packs[-1]):
            self._packs.append(packet.pos or 0)
        if self._may_borrow_times and before is not None and has_borrowed_times(before, packet):
            # The frame before has no time of its own. A seek to this pack would mix the two up.
            self._untimed += 1
            if before.is_keyframe:
                self.keyframes.pop()
        elif tick is not None and packet.is_keyframe and not self._in_decoding_order:
            seek_tick = tick if packet.dts is None else min(tick, packet.dts)
            # Only a whole packet has the checksum, and the first after a seek may begin with another's end.
            place = (self._packs[0], zlib.crc32(packet)) if self._is_counted else (packet.pos, None)
            self.keyframes.append(Keyframe(tick, seek_tick, *place))
        if packet.is_discard:  # An edit list hides it.
            return
        tick = next(self._early_ticks, None) if tick is None else tick
        if tick is None and self._ticks_in_file_order:
            self._untimed += 1
            return
        tick = (packet.dts or 0) if tick is None else tick
        self._ticks_in_file_order.append(tick)
        if self._latest is None or tick > self._latest[0]:
            self._latest = (tick, tick + packet.duration if packet.duration else None)

    def _is_second_field(self, packet: av.Packet) -> bool:
        first, self._first_field = self._first_field, packet
        if first is None or self._field_ticks is None or (packet.is_keyframe and not first.is_keyframe):
            return False
        apart = (first.duration or 0) if packet.pts is None or first.pts is None else packet.pts - first.pts
        if abs(apart - self._field_ticks) > self._field_ticks / 4:
            return False
        self._first_field = None
        return True

    @property
    def never_reorders(self) -> bool:
        """Whether the times only ever rise, although the codec says that it may reorder its frames."""
        may_reorder = self._video.codec_context.has_b_frames and not self._in_decoding_order
        return bool(
            may_reorder and len(self._ticks_in_file_order) > 2 and (np.diff(self._ticks_in_file_order) > 0).all()
        )

    def ticks(self) -> np.ndarray:
        """All times, sorted. Frames with no timestamp fill the gaps between the others, and any left go at the end."""
        known = np.unique(self._ticks_in_file_order)
        if not self._untimed:
            return known
        room = np.maximum((np.diff(known) + self.step // 2) // self.step - 1, 0)
        filled_by = np.minimum(np.cumsum([*room, self._untimed]), self._untimed)
        counts = np.diff(filled_by, prepend=0)
        runs = (tick + self.step * np.arange(count + 1) for tick, count in zip(known, counts, strict=True))
        return np.concatenate(list(runs))

    def longest_gap(self) -> Fraction:
        """Where frames are likeliest to be missing: in a gap that stands out, or else at the end."""
        ticks = self.ticks()
        gaps = np.diff(ticks, append=ticks[-1] + 3 * self.step // 2)
        return int(ticks[gaps.argmax()]) * self._time_base

    def clock_and_end(self, ticks: np.ndarray, is_whole: bool, edits_end: int | None) -> tuple[Clock, Fraction]:
        assert self._latest
        video, last, end_tick = self._video, int(ticks[-1]), self._latest[1]
        delay = edit_list_delay(video, int(ticks[0]))
        if self._trusts_duration and video.duration and is_whole:
            # With reordered frames, MP4 gives each packet the duration of another.
            stated_end = (video.start_time or 0) - delay + video.duration
            stated_end = stated_end if edits_end is None else edits_end
            # An edit list may ask for more than there is, and fragments count their duration from 0.
            stated_end = min(stated_end, max((self._earliest or 0) + self._sum_of_durations, end_tick or 0))
            end_tick = stated_end if stated_end > last else end_tick
        end_tick = end_tick if end_tick is not None and end_tick > last else None
        clock = dataclasses.replace(fit_clock(ticks, end_tick, self._time_base, stated_rates(video)), delay=delay)
        if clock.constant or end_tick is None:
            return clock, clock.seconds(last) + 1 / clock.moving_rate
        return clock, max((end_tick + delay) * self._time_base, clock.seconds(last) + self._time_base)

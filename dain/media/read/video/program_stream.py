"""MPEG-PS times only one frame in each pack. Where frames are smaller than a pack, FFmpeg may pick the wrong one."""

import itertools
import re
from collections.abc import Iterator
from fractions import Fraction

import av

from dain.media.ffmpeg import exact
from dain.media.formats.mpeg4_visual import Picture, PictureClock

PROGRAM_STREAM = "mpeg"
WAS_UNTIMED = object()

# A picture's start code. The group matches if it is a B-frame.
_MPEG_PICTURE = re.compile(rb"\x00\x00\x01\x00(.[\x18-\x1f\x58-\x5f\x98-\x9f\xd8-\xdf])?", re.DOTALL)
_COUNTED_CODECS = ("mpeg1video", "mpeg2video", "mpeg4")
# In frames. A smaller error is rounding or a repeated field, and a larger one is a real jump. An I- or P-frame that
# begins a pack may be decoded one frame late. All other errors may be as long as a whole run of B-frames.
_SMALLEST_ERROR, _ONE_FRAME, _LONGEST_RUN = 0.6, 1.5, 18


def is_counted(video: av.VideoStream) -> bool:
    """Whether FFmpeg counts on from each pack's time. Then one wrong time moves the frames around it too."""
    return video.container.format.name == PROGRAM_STREAM and video.codec_context.name in _COUNTED_CODECS


def is_timed_by_headers(video: av.VideoStream) -> bool:
    """FFmpeg takes each tick of MPEG-4's clock for a frame, so neither its rate nor its frames' lengths are of use."""
    return video.container.format.name == PROGRAM_STREAM and video.codec_context.name == "mpeg4"


def rate_in_headers(video: av.VideoStream, packets: list[av.Packet]) -> Fraction | None:
    """That of MPEG-4's two closest frames."""
    clock = PictureClock(video.codec_context.extradata or b"")
    times = sorted({picture.seconds for packet in packets if (picture := clock.read(memoryview(packet)))})
    return max((1 / (later - earlier) for earlier, later in itertools.pairwise(times)), default=None)


def with_own_times(video: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Takes any streams' packets, and times MPEG-1, -2 and -4 frames anew wherever they may have the times of others.

    A packet that it moves has the distance, in ticks, as its `opaque`. One that had no time has `WAS_UNTIMED`.
    """
    if not is_counted(video):
        yield from packets
        return
    counter = _HeaderTimer(video) if is_timed_by_headers(video) else _FrameCounter(video)
    latest: av.Packet | None = None  # It waits for the next, which tells whether the two share a pack.
    try:
        for packet in packets:
            if packet.size and packet.stream_index == video.index:
                yield from counter.add(latest, packet) if latest is not None else []
                latest = packet
            else:
                yield packet
    except av.FFmpegError:
        yield from counter.add(latest, None) if latest is not None else []
        raise
    yield from counter.add(latest, None) if latest is not None else []


class _FrameCounter:
    """A B-frame shows as it is decoded, and any other when the next such one is. So packets wait for that one."""

    def __init__(self, video: av.VideoStream) -> None:
        self._reorders = video.codec_context.has_b_frames
        self._held: list[av.Packet] = []  # From the last I- or P-frame on.
        self._next_dts: int | None = None
        self._is_in_doubt = False  # Whether the first of those may have another frame's time.

    def add(self, packet: av.Packet, following: av.Packet | None) -> list[av.Packet]:
        """Returns the packets whose times are settled. Nothing follows the last one."""
        shares_pack = _shares_pack(packet, following)
        is_b_frame = (found := _MPEG_PICTURE.search(memoryview(packet))) and found[1]
        limit = _LONGEST_RUN if is_b_frame or packet.pos is None else _ONE_FRAME
        dts = self._counted(packet, packet.dts, limit) if shares_pack else packet.dts
        shown, settled = packet, []
        if self._reorders and not is_b_frame:
            shown, settled = (self._held or [packet])[0], self._release()
            self._is_in_doubt = shares_pack
        elif shares_pack:
            _move(packet, dts)
        packet.dts = dts
        start = self._next_dts if dts is None else dts
        self._next_dts = None if start is None else start + (shown.duration or 0)
        self._held.append(packet)
        return settled + self._release() if following is None or not self._reorders else settled

    def _release(self) -> list[av.Packet]:
        held, self._held = self._held, []
        if held and self._is_in_doubt:
            _move(held[0], self._counted(held[0], held[0].pts, _LONGEST_RUN))
        return held

    def _counted(self, packet: av.Packet, stated: int | None, limit: float) -> int | None:
        if stated is None or self._next_dts is None or not packet.duration:
            return stated
        error = (stated - self._next_dts) / packet.duration
        return self._next_dts if abs(error) > _SMALLEST_ERROR and -_LONGEST_RUN < error < limit else stated


class _HeaderTimer:
    """Each MPEG-4 frame states its time, on a clock of its own. The packs only say where that clock starts."""

    def __init__(self, video: av.VideoStream) -> None:
        self._clock = PictureClock(video.codec_context.extradata or b"")
        self._time_base = exact(video.time_base) or Fraction(1)
        self._reorders = video.codec_context.has_b_frames
        self._offset: int | None = None  # From the headers' clock to the packs'.
        self._reference_tick = self._reference = 0  # When the last I- or P-frame shows, on each of the two.
        self._dts: int | None = None
        self._step = 0  # Between the last two times of decoding.

    def add(self, packet: av.Packet, following: av.Packet | None) -> list[av.Packet]:
        if picture := self._clock.read(memoryview(packet)):
            self._retime(packet, picture, is_alone=not _shares_pack(packet, following))
        return [packet]

    def _retime(self, packet: av.Packet, picture: Picture, is_alone: bool) -> None:
        tick = round(picture.seconds / self._time_base)
        starts_again = packet.is_keyframe and tick < self._reference_tick  # Where recordings were joined.
        if starts_again:
            self._offset = self._reference + self._step - tick
        is_late = self._reorders and not picture.is_b_frame
        if packet.pts is not None and self._believes_pack(packet, tick, is_alone, starts_again):
            self._offset = packet.pts - tick
            dts = packet.dts if packet.dts is None else min(packet.dts, packet.pts - is_late * self._step)
        elif self._offset is not None:
            dts = self._reference if is_late else tick + self._offset
        else:
            return
        if not picture.is_b_frame:
            # DivX and Xvid repeat a frame's header after its B-frames, with no picture.
            packet.is_keyframe &= self._dts is None or starts_again or tick + self._offset != self._reference
            self._reference_tick, self._reference = tick, tick + self._offset
        if dts is not None and self._dts is not None and dts > self._dts and not starts_again:
            self._step = dts - self._dts
        if packet.pts is None:
            packet.opaque, packet.pts = WAS_UNTIMED, tick + self._offset
        _move(packet, tick + self._offset)
        packet.dts, packet.duration, self._dts = dts, 0, dts  # 0 is an unknown length.

    def _believes_pack(self, packet: av.Packet, tick: int, is_alone: bool, starts_again: bool) -> bool:
        if self._offset is None:
            return True
        is_jump = 0 < _LONGEST_RUN * self._step < abs((packet.pts or 0) - tick - self._offset)
        if starts_again and packet.pos is not None and packet.dts is not None and self._dts is not None:
            return is_jump or abs(packet.dts - self._dts - self._step) > _ONE_FRAME * self._step
        # Video that was copied from AVI has only guesses for the times of reordered frames.
        return is_alone and (is_jump or not self._reorders)


def _shares_pack(packet: av.Packet, following: av.Packet | None) -> bool:
    return packet.pos is None or (following is not None and following.pos in (None, packet.pos))


def _move(packet: av.Packet, pts: int | None) -> None:
    if pts is not None and packet.pts is not None and pts != packet.pts:
        packet.opaque, packet.pts = pts - packet.pts, pts


def without_borrowed_times(video: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Takes the video's packets, and clears the times that belong to the next frame. That mends H.264 and HEVC."""
    if video.container.format.name != PROGRAM_STREAM or is_counted(video):
        yield from packets
        return
    held: av.Packet | None = None
    try:
        for packet in packets:
            if held is not None:
                if has_borrowed_times(held, packet):
                    held.pts = held.dts = None
                yield held
            held = packet
    except av.FFmpegError:
        if held is not None:
            yield held
        raise
    if held is not None:
        yield held


def has_borrowed_times(packet: av.Packet, following: av.Packet) -> bool:
    """In MPEG-PS, FFmpeg gives a frame whose start code lies across two packs the times of the next frame."""
    is_same = (packet.pos, packet.pts, packet.dts) == (following.pos, following.pts, following.dts)
    return is_same and packet.pts is not None

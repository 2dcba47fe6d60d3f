"""MPEG-PS times only one frame in each pack. Where frames are smaller than a pack, FFmpeg may pick the wrong one."""

import re
from collections.abc import Iterator

import av

PROGRAM_STREAM = "mpeg"

# A picture's start code. The group matches if it is a B-frame.
_MPEG_PICTURE = re.compile(rb"\x00\x00\x01\x00(.[\x18-\x1f\x58-\x5f\x98-\x9f\xd8-\xdf])?", re.DOTALL)
_PICTURE_OF = {
    "mpeg1video": _MPEG_PICTURE,
    "mpeg2video": _MPEG_PICTURE,
    "mpeg4": re.compile(rb"\x00\x00\x01\xb6([\x80-\xbf])?"),
}
# In frames. A smaller error is rounding or a repeated field, and a larger one is a real jump. An I- or P-frame that
# begins a pack may be decoded one frame late. All other errors may be as long as a whole run of B-frames.
_SMALLEST_ERROR, _ONE_FRAME, _LONGEST_RUN = 0.6, 1.5, 18


def is_counted(video: av.VideoStream) -> bool:
    """Whether FFmpeg counts on from each pack's time. Then one wrong time moves the frames around it too."""
    return video.container.format.name == PROGRAM_STREAM and video.codec_context.name in _PICTURE_OF


def with_own_times(video: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Takes any streams' packets, and counts MPEG-1, -2 and -4 frames wherever their times may be those of others.

    A packet that it moves has the distance, in ticks, as its `opaque`.
    """
    if not is_counted(video):
        yield from packets
        return
    counter = _FrameCounter(video)
    try:
        for packet in packets:
            yield from counter.add(packet) if packet.size and packet.stream_index == video.index else [packet]
    except av.FFmpegError:
        yield from counter.add(None)
        raise
    yield from counter.add(None)


class _FrameCounter:
    """A B-frame shows as it is decoded, and any other when the next such one is. So packets wait for that one."""

    def __init__(self, video: av.VideoStream) -> None:
        self._picture = _PICTURE_OF[video.codec_context.name]
        self._reorders = video.codec_context.has_b_frames
        self._latest: av.Packet | None = None
        self._held: list[av.Packet] = []  # From the last I- or P-frame on.
        self._next_dts: int | None = None
        self._is_in_doubt = False  # Whether the first of those may have another frame's time.

    def add(self, following: av.Packet | None) -> list[av.Packet]:
        """Returns the packets whose times are settled. None ends the stream."""
        packet, self._latest = self._latest, following
        if packet is None:
            return []
        shares_pack = packet.pos is None or (following is not None and following.pos in (None, packet.pos))
        is_b_frame = (found := self._picture.search(memoryview(packet))) and found[1]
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

"""Closed captions for the output: in the video stream, in a QuickTime caption track, or else as subtitles."""

import collections
import io
import re
from collections.abc import Iterator
from fractions import Fraction

import av
from av.container import OutputContainer

from dain.media.captions import (
    A53_PREFIX,
    ERASE_SCREEN,
    FIELD_1,
    FIELD_2,
    T35_PREFIX,
    TRIPLET_BYTES,
    CaptionLog,
    is_padding,
    triplets,
    type_of,
)
from dain.media.ffmpeg import copy_packet, padded_packet
from dain.media.write.tracks import Part, Track
from dain.media.write.video.encoding import Pacing

from .caption_replay import LONGEST_CAPTION, replay
from .subtitles import MILLISECOND, ConvertedSubtitles

# Captions go just before a picture's first slice.
_FIRST_SLICE = {
    "h264": re.compile(rb"\x00?\x00\x00\x01[\x01\x21\x41\x61\x25\x45\x65]"),
    "hevc": re.compile(rb"\x00?\x00\x00\x01[\x00-\x3f](.)", re.DOTALL),
    "mpeg2video": re.compile(rb"\x00\x00\x01\x01"),
}
MOST_TRIPLETS = 31  # In one message.
_PADDING = b"\xfc\x80\x80"
_ROUNDING = Fraction(1, 1000)
# PyAV can give a decoder its time base only through a stream, so this is the shortest file that has a caption stream.
_EMPTY_SCC = b"Scenarist_SCC V1.0\n\n00:00:00:00\t8080\n"


def holds_captions(encoder: str) -> bool:
    return av.Codec(encoder, "w").canonical_name in _FIRST_SLICE


def caption_stream() -> av.stream.Stream:
    return av.open(io.BytesIO(_EMPTY_SCC), "r", "scc").streams[0]


class CaptionFeed:
    """Gives each output frame the captions that the source sent while it shows. Each is sent once."""

    def __init__(self, log: CaptionLog, pacing: Pacing, part: Part, first: Fraction, end: Fraction | None) -> None:
        """`first` and `end` are where the chosen frames begin and end, on the source's clock."""
        self._log = log
        self._time_base = pacing.time_base
        self._time_map = part.time_map
        self._first = first - _ROUNDING
        self._is_first = True
        self._erase_at = None if part.end is None else part.time_map.output_time(end or part.end) - 1 / pacing.rate / 2

    def take(self, tick: int, duration: int) -> bytes:
        """The `cc_data` for one output frame. The first frame must come first."""
        is_first, self._is_first = self._is_first, False
        if not self._log.times:
            return b""
        start, end = tick * self._time_base, (tick + duration) * self._time_base
        since, until = (self._time_map.source_time(time) - _ROUNDING for time in (start, end))
        if is_first:
            cc_data = replay(self._log, self._first) + self._log.between(self._first, until)
        else:
            cc_data = self._log.between(since, until)
        if self._erase_at is not None and end >= self._erase_at and FIELD_1 in self._log.types:
            cc_data += ERASE_SCREEN  # FFmpeg extracts a caption only when it ends, and --end has cut that off.
        return cc_data


class CaptionInserter:
    """Puts captions into finished packets. So it serves every encoder, and segments need not know of captions."""

    def __init__(self, feed: CaptionFeed, encoder: str) -> None:
        self._feed = feed
        self._codec = av.Codec(encoder, "w").canonical_name

    def insert(self, packet: av.Packet) -> av.Packet:
        cc_data = self._feed.take(packet.pts or 0, packet.duration or 0)
        if not cc_data or not (found := _FIRST_SLICE[self._codec].search(content := bytes(packet))):
            return packet
        step = MOST_TRIPLETS * TRIPLET_BYTES
        units = (self._unit(cc_data[at : at + step], found) for at in range(0, len(cc_data), step))
        return copy_packet(packet, b"".join([content[: found.start()], *units, content[found.start() :]]))

    def _unit(self, cc_data: bytes, first_slice: re.Match[bytes]) -> bytes:
        """No start code can arise in it, as every third byte of `cc_data` has its valid bit set."""
        message = A53_PREFIX + bytes([0xC0 | len(cc_data) // TRIPLET_BYTES, 0xFF]) + cc_data + b"\xff"
        if self._codec == "mpeg2video":
            return b"\x00\x00\x01\xb2" + message
        header = b"\x06" if self._codec == "h264" else b"\x4e" + first_slice[1]  # That byte has the temporal layer.
        return b"\x00\x00\x00\x01" + header + bytes([4, len(T35_PREFIX + message)]) + T35_PREFIX + message + b"\x80"


class CaptionTrack(Track):
    """The CEA-608 captions in a track of their own, which MOV can hold beside any codec."""

    def __init__(self, log: CaptionLog, output: OutputContainer, part: Part) -> None:
        stream = output.add_mux_stream("eia_608", time_base=MILLISECOND)
        super().__init__(caption_stream(), output, part, stream)
        self.planned.is_counted = False
        self._log = log
        self._position: int | None = None
        self._last_ms = -1

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        yield from self._send_until(self._log.index(min(time + 1, self._part.end or time + 1)))

    def flush(self) -> Iterator[av.Packet]:
        yield from self._send_until(len(self._log.times) if self._part.end is None else self._log.index(self._part.end))
        if self._part.end is not None:
            yield self._packet(self._part.end - 2 * MILLISECOND, ERASE_SCREEN)

    def _send_until(self, limit: int) -> Iterator[av.Packet]:
        if self._position is None:
            origin = self._part.origin
            self._position = self._log.index(origin)
            yield self._packet(origin, replay(self._log, origin) or _PADDING)
        for index in range(self._position, limit):
            cc_data = self._log.cc_data[index]
            if any(type_of(triplet) in (FIELD_1, FIELD_2) and not is_padding(triplet) for triplet in triplets(cc_data)):
                yield self._packet(Fraction(self._log.times[index]), cc_data)
        self._position = max(limit, self._position)

    def _packet(self, time: Fraction, cc_data: bytes) -> av.Packet:
        packet = padded_packet(cc_data)
        self._last_ms = max(round(self._part.time_map.output_time(time) / MILLISECOND), self._last_ms + 1)
        packet.pts = packet.dts = self._last_ms
        packet.duration, packet.time_base, packet.is_keyframe = 1, MILLISECOND, True
        return packet


class CaptionSubtitles(ConvertedSubtitles):
    """The CEA-608 captions as text."""

    def __init__(self, log: CaptionLog, output: OutputContainer, part: Part, encoder: str) -> None:
        super().__init__(caption_stream(), output, part, encoder)
        self.planned.label = "the closed captions"
        self._log = log
        self._position = log.index(part.origin - LONGEST_CAPTION)
        self._video_time = part.origin
        self._cues: collections.deque[tuple[Fraction, Fraction, list[bytes]]] = collections.deque()

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        self._video_time = time
        # The decoder gives a caption only when it ends, but it must be muxed where it starts.
        self._decode_until(time + LONGEST_CAPTION)
        while self._cues and self._cues[0][0] <= time + 1:
            yield from self._convert_cue(*self._cues.popleft())

    def flush(self) -> Iterator[av.Packet]:
        self._decode_until(None if self._part.end is None else self._part.end + LONGEST_CAPTION)
        if self._position:
            self._decode(max(self._log.times[self._position - 1], float(self._video_time)), ERASE_SCREEN)
        while self._cues:
            yield from self._convert_cue(*self._cues.popleft())

    def _decode_until(self, time: Fraction | None) -> None:
        limit = len(self._log.times) if time is None else self._log.index(time)
        for index in range(self._position, limit):
            self._decode(self._log.times[index], self._log.cc_data[index])
        self._position = max(limit, self._position)

    def _decode(self, seconds: float, cc_data: bytes) -> None:
        packet = padded_packet(cc_data)
        packet.pts = round(seconds * 1000)
        if subtitle := self._decoder.decode2(packet):
            start = Fraction(subtitle.pts, av.time_base)
            end = start + subtitle.end_display_time * MILLISECOND
            self._cues.append((start, end, [rectangle.ass for rectangle in subtitle]))

    def _convert_cue(self, start: Fraction, end: Fraction, lines: list[bytes]) -> Iterator[av.Packet]:
        if start < end and (placed := self._place(start, end)):
            yield from self._show(lines, *placed)

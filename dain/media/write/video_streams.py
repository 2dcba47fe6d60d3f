"""An output's video streams: the main one, and further ones that are copied or were rendered beforehand."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from dain.media.containers import MOV

from .headers.hdr10 import tag_hdr10
from .tracks import FINE_TIME_BASE, Part, Track
from .video.encoding import Encoding

_PROGRESSIVE = 1  # Of FFmpeg's AVFieldOrder.


def add_video_stream(output: OutputContainer, encoding: Encoding) -> av.VideoStream:
    stream = output.add_stream(encoding.codec, encoding.pacing.rate, time_base=encoding.pacing.time_base)
    assert isinstance(stream, av.VideoStream)
    tag_hdr10(stream, encoding.picture)
    encoding.configure(stream.codec_context)
    if encoding.container == MOV:  # Editors read the order of fields from the container.
        stream.codec_context.field_order = _PROGRESSIVE
    stream.set_display_matrix(encoding.picture.display_matrix)
    return stream


class TrackLength:
    """An MP4 track lasts as long as its decoding steps add up to.

    That sum is wrong where reordered frames differ in length, so the last packet's duration makes up the difference.
    """

    def __init__(self) -> None:
        self._delay: int | None = None
        self._end = 0

    def see(self, packet: av.Packet) -> None:
        self._delay = (packet.pts or 0) - (packet.dts or 0) if self._delay is None else self._delay
        self._end = max(self._end, (packet.pts or 0) + (packet.duration or 0))

    def rest_after(self, last: av.Packet) -> int:
        return max(1, self._end - (self._delay or 0) - (last.dts or 0))


class CopiedVideo(Track):
    """The same frames, at the times that the time map gives them."""

    def __init__(self, source: Any, output: OutputContainer, part: Part) -> None:
        super().__init__(source, output, part)
        if source.codec_context.codec_tag == "hvc1" and output.format.name in ("mp4", "mov"):
            self.stream.codec_context.codec_tag = "hvc1"  # Apple's players refuse the default tag.
        self.stream.time_base = FINE_TIME_BASE
        self._showing: av.Packet | None = None  # When the chosen part starts.
        self._needs_keyframe = True
        self._last_dts: int | None = None

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        if packet.pts is None:
            return
        start, decoded = (tick * packet.time_base for tick in (packet.pts, min(packet.pts, packet.dts or packet.pts)))
        if self._part.start is not None and start <= self._part.start and self._needs_keyframe:
            self._showing = packet if packet.is_keyframe else None
            if start == self._part.start:
                yield from self.flush()
        elif self._part.end is None or decoded < self._part.end:
            yield from self.flush()
            yield from self._moved(packet)

    def flush(self) -> Iterator[av.Packet]:
        showing, self._showing = self._showing, None
        return self._moved(showing) if showing is not None else iter(())

    def _moved(self, packet: av.Packet) -> Iterator[av.Packet]:
        def moved(tick: int) -> int:
            return round(self._part.time_map.output_time(tick * packet.time_base + late) / FINE_TIME_BASE)

        pts = packet.pts or 0
        late = max(Fraction(0), self._part.origin - pts * packet.time_base)
        start, end = moved(pts), moved(pts + (packet.duration or 1))
        dts = None if packet.dts is None else moved(packet.dts)
        # Muxers refuse a time that falls, as where recordings were joined.
        falls = dts is not None and self._last_dts is not None and dts <= self._last_dts
        self._needs_keyframe = falls or (self._needs_keyframe and not packet.is_keyframe)
        if not self._needs_keyframe:
            packet.pts, packet.dts, packet.duration, packet.time_base = start, dts, end - start, FINE_TIME_BASE
            self._last_dts = self._last_dts if dts is None else dts
            yield packet


class RenderedVideo(Track):
    """`packets` come from encoders that were set up by `encoding`, and have the output's times."""

    def __init__(
        self, source: Any, output: OutputContainer, part: Part, encoding: Encoding, packets: Iterator[av.Packet]
    ) -> None:
        super().__init__(source, output, part, add_video_stream(output, encoding))
        self._time_base = encoding.pacing.time_base
        self._length = TrackLength() if encoding.container.is_mp4 else None
        self._packets = packets
        self._next = next(packets, None)

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        yield from ()

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        return self._until(self._part.time_map.output_time(time) / self._time_base)

    def flush(self) -> Iterator[av.Packet]:
        return self._until(None)

    def _until(self, tick: Fraction | None) -> Iterator[av.Packet]:
        while (packet := self._next) is not None and (tick is None or (packet.dts or 0) <= tick):
            self._next, packet.time_base = next(self._packets, None), self._time_base
            if self._length:
                self._length.see(packet)
                packet.duration = self._length.rest_after(packet) if self._next is None else packet.duration
            yield packet

"""What all tracks beside the video share: the chosen part, and the steps from source packets to output packets."""

import io
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import OutputContainer

from dain.media.extent import Extent
from dain.media.ffmpeg import is_cover
from dain.timing.time_map import TimeMap

FINE_TIME_BASE = Fraction(1, 90_000)  # For copied packets whose times may be stretched.


class Part(NamedTuple):
    """The chosen part, on the source's clock. `start` is None where nothing is cut off at the front."""

    time_map: TimeMap
    start: Fraction | None
    end: Fraction | None
    ends_with_video: bool = False  # Also where `end` cannot be known beforehand, as with a pipe.

    @property
    def origin(self) -> Fraction:
        return self.time_map.origin

    def excludes(self, start: Fraction, end: Fraction) -> bool:
        before = self.start is not None and start < self.start and end <= self.start
        return before or (self.end is not None and start >= self.end)

    def place(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction]:
        """Where a subtitle or a chapter lies in the output."""
        start, end = max(start, self.origin), end if self.end is None else min(end, self.end)
        return self.time_map.output_time(start), self.time_map.output_time(max(start, end))


class Track:
    """The base class copies packets unchanged, as for a cover picture. A subclass that encodes passes its `stream`."""

    def __init__(self, source: Any, output: OutputContainer, part: Part, stream: Any = None) -> None:
        self.stream: Any = output.add_stream_from_template(source, opaque=True) if stream is None else stream
        self.planned = Extent(source.type, track_label(source))  # What the output must hold, for the final check.
        self.damage: str | None = None
        self.notice: str | None = None
        self._part = part

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        packet.pts = packet.dts = 0
        yield packet

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        """The packets that are due, now that all the source's packets up to `time` have come."""
        yield from ()

    def end_at(self, time: Fraction) -> None:
        """Cuts off what is still to come."""
        self._part = self._part._replace(end=time)

    def drain(self) -> Iterator[av.Packet]:
        """After the source's last packet. All tracks drain before any flushes, as some wait for each other."""
        yield from ()

    def flush(self) -> Iterator[av.Packet]:
        yield from ()

    def for_muxer(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Wraps each of the methods above. A packet that does not decode is lost, and the track goes on."""
        try:
            for packet in packets:
                packet.stream = self.stream
                yield packet
        except av.FFmpegError as error:
            self.damage = self.damage or error.strerror


class TimedMetadata(Track):
    """For MP4 and MOV. FFmpeg can describe only GoPro's telemetry, so `Mp4Additions` puts in the true description."""

    def __init__(self, source: Any, output: OutputContainer, part: Part) -> None:
        super().__init__(source, output, part, output.add_stream_from_template(_telemetry_stream()))
        self.stream.time_base = FINE_TIME_BASE
        self._last_start = 0

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        times = [((packet.pts or 0) + ticks) * packet.time_base for ticks in (0, packet.duration or 0)]
        if not self._part.excludes(*times):
            start, end = (round(time / FINE_TIME_BASE) for time in self._part.place(*times))
            packet.pts = packet.dts = self._last_start = max(start, self._last_start)
            packet.duration, packet.time_base = max(1, end - self._last_start), FINE_TIME_BASE
            yield packet


def _telemetry_stream() -> av.stream.Stream:
    """PyAV adds such a stream to MOV only as a copy of one that it has read."""
    with av.open(file := io.BytesIO(), "w", "mp4") as output:
        packet = av.Packet(1)
        packet.stream, packet.pts, packet.dts, packet.duration = output.add_data_stream("bin_data"), 0, 0, 1
        output.mux(packet)
    file.seek(0)
    return av.open(file, "r").streams[0]


def track_label(stream: av.stream.Stream) -> str:
    if stream.type == "attachment":
        return f"the attachment {stream.name}"
    if is_cover(stream):
        return "the cover picture"
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else getattr(stream, "name", None)
    details = [detail for detail in (codec, stream.language) if detail and detail != "und"]
    return f"{stream.type} track {stream.index}" + (f" ({', '.join(details)})" if details else "")

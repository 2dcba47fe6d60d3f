"""One class for each way that a sound or subtitle track reaches the output."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
import av.filter
from av.container import OutputContainer

from dain.media.planes import drain
from dain.timing.time_map import TimeMap

_MILLISECOND = Fraction(1, 1000)
# atempo moves sound earlier by half its window, and loses the last window. In seconds for each unit of slowing:
_TEMPO_LEAD, _TEMPO_TAIL = 0.021, 0.032
_LONGEST_RUN_IN = Fraction(1, 20)
_BITS_PER_CHANNEL = 96_000
# Opus knows only these orders of channels.
_PLAIN_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}


class Part(NamedTuple):
    """The chosen part, on the source's clock. `start` is None where nothing is cut off at the front."""

    time_map: TimeMap
    start: Fraction | None
    end: Fraction | None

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
    """Copies packets as they are. That is all that a cover picture needs."""

    def __init__(self, source: Any, output: OutputContainer, part: Part) -> None:
        self.stream: Any = output.add_stream_from_template(source, opaque=True)
        self._part = part

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        packet.pts = packet.dts = 0
        yield packet

    def flush(self) -> Iterator[av.Packet]:
        yield from ()


class CopiedSound(Track):
    _next_tick = 0
    _last_tick: int | None = None

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        tick = self._next_tick if packet.pts is None else packet.pts
        self._next_tick = tick + (packet.duration or 0)
        start, end = tick * packet.time_base, self._next_tick * packet.time_base
        # An MP4 that was cut without encoding still holds what its edit list hides.
        is_hidden = end < self._part.origin - _LONGEST_RUN_IN or (packet.is_discard and start > self._part.origin)
        if not is_hidden and not self._part.excludes(start, end):
            tick -= round(self._part.origin / packet.time_base)
            # Recordings stutter, and muxers refuse a time that does not rise.
            self._last_tick = packet.pts = packet.dts = (
                tick if self._last_tick is None else max(tick, self._last_tick + 1)
            )
            yield packet


class EncodedSound(Track):
    """Decodes, stretches at the same pitch if the job is slow motion, and encodes."""

    def __init__(self, source: av.AudioStream, output: OutputContainer, part: Part, encoder: str) -> None:
        self._part = part
        self._decoder = source.codec_context
        self._time_base = source.time_base
        rates = av.Codec(encoder, "w").audio_rates
        self._rate = source.rate if not rates or source.rate in rates else 48000
        layout = _PLAIN_LAYOUTS.get(source.channels, "7.1")
        self.stream = output.add_stream(encoder, self._rate, layout=layout, time_base=Fraction(1, self._rate))
        if encoder == "flac":
            self.stream.format = "s16" if source.format.bits <= 16 else "s32"
        else:
            self.stream.bit_rate = _BITS_PER_CHANNEL * min(source.channels, 8) * min(self._rate, 48000) // 48000
        self._graph: av.filter.Graph | None = None
        self._graph_input: object = None
        self._position = 0

    def convert(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        if packet is not None and packet.pts is not None:
            time = packet.pts * packet.time_base
            if self._part.excludes(time - 1, time + 1):  # A second to spare lets the decoder settle.
                return
        for frame in self._decoder.decode(packet):
            frame.time_base = self._time_base
            kind = (frame.format.name, frame.layout.name, frame.rate)
            if kind != self._graph_input:
                yield from self._filter(None)
                self._graph, self._graph_input = self._build_graph(frame), kind
            yield from self._filter(frame)

    def flush(self) -> Iterator[av.Packet]:
        yield from self.convert(None)
        yield from self._filter(None)
        yield from self.stream.encode(None)

    def _build_graph(self, frame: av.AudioFrame) -> av.filter.Graph:
        part, graph = self._part, av.filter.Graph()
        start = (frame.pts or 0) * (self._time_base or Fraction(1))
        start = max(start, part.origin)
        slow = part.time_map.slowest
        placed = round((part.time_map.output_time(start) + _TEMPO_LEAD * (slow - 1)) * self._rate)
        self._position = max(placed, self._position) if self._graph else placed
        limits = [f"start={float(start):.6f}", *([f"end={float(part.end):.6f}"] if part.end is not None else [])]
        # Gaps become silence, so that from here on counting samples keeps the time.
        filters = [("aresample", f"{self._rate}:async=1"), ("atrim", ":".join(limits))]
        if slow > 1:
            filters.append(("apad", f"pad_len={round(_TEMPO_TAIL * (1 - 1 / slow) * self._rate)}"))
            passes = math.ceil(math.log2(slow))  # One pass goes down to half speed.
            filters += [("atempo", f"{max(0.5, float(slow) ** (-1 / passes)):.12f}")] * passes
        target = f"sample_fmts={self.stream.format.name}:channel_layouts={self.stream.layout.name}"
        nodes = [graph.add(name, settings) for name, settings in (*filters, ("aformat", target))]
        source = graph.add_abuffer(None, frame.rate, frame.format, frame.layout.name, time_base=self._time_base)
        graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
        return graph

    def _filter(self, frame: av.AudioFrame | None) -> Iterator[av.Packet]:
        if self._graph is None:
            return
        try:
            self._graph.push(frame)
        except EOFError:  # The chosen part is over.
            return
        for ready in drain(self._graph):
            ready.pts, ready.time_base = self._position, Fraction(1, self._rate)
            self._position += ready.samples
            yield from self.stream.encode(ready)


class CopiedSubtitles(Track):
    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        if packet.pts is None:
            return
        start, end = packet.pts * packet.time_base, (packet.pts + (packet.duration or 0)) * packet.time_base
        if not self._part.excludes(start, end) and (result := self._translate(packet)) is not None:
            start, end = self._part.place(start, end)
            result.time_base = _MILLISECOND
            result.pts = result.dts = round(start / _MILLISECOND)
            result.duration = round(end / _MILLISECOND) - result.pts
            yield result

    def _translate(self, packet: av.Packet) -> av.Packet | None:
        return packet


class ConvertedSubtitles(CopiedSubtitles):
    """Text in another format."""

    def __init__(self, source: Any, output: OutputContainer, part: Part, encoder: str) -> None:
        self._part = part
        self._decoder = source.codec_context
        self._decoder.open(strict=False)  # Only an open decoder has the header with the styles.
        self.stream = output.add_stream(encoder, time_base=_MILLISECOND)
        self.stream.codec_context.subtitle_header = self._decoder.subtitle_header

    def _translate(self, packet: av.Packet) -> av.Packet | None:
        subtitle = self._decoder.decode2(packet)
        return self.stream.codec_context.encode_subtitle(subtitle) if subtitle else None

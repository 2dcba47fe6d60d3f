"""Subtitles, copied or converted to another text format."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import OutputContainer
from av.subtitles.subtitle import SubtitleSet

from dain.media.extent import is_empty_cue
from dain.media.write.tracks import Part, Track

from .markup import FIELDS_BEFORE_THE_TEXT, for_text_encoder

MILLISECOND = Fraction(1, 1000)


def decoder_of(subtitles: Any) -> Any:
    """Of the streams that FFmpeg does not recognise, only those of WebVTT come this far."""
    return subtitles.codec_context or av.CodecContext.create("webvtt", "r")


class CopiedSubtitles(Track):
    def __init__(self, source: Any, output: OutputContainer, part: Part, stream: Any = None) -> None:
        super().__init__(source, output, part, stream)
        # Muxers merge the packets that make up one picture.
        self._is_planned = self.planned.is_counted = decoder_of(source).codec.text_sub
        self.planned.slack = 0.02
        self._last_start = 0

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        if packet.pts is None:
            return
        start, end = packet.pts * packet.time_base, (packet.pts + (packet.duration or 0)) * packet.time_base
        if placed := self._place(start, end):
            yield from self._cue(packet, *placed)

    def _place(self, start: Fraction, end: Fraction) -> list[int] | None:
        """A cue's start and end in the output, in milliseconds. None if it lies outside the chosen part."""
        if self._part.excludes(start, end):
            return None
        return [round(time / MILLISECOND) for time in self._part.place(start, end)]

    def _cue(self, packet: av.Packet, start_ms: int, end_ms: int) -> Iterator[av.Packet]:
        # The packets of one Blu-ray picture come with falling times, which muxers refuse.
        self._last_start = start_ms = max(start_ms, self._last_start)
        packet.time_base, packet.duration = MILLISECOND, max(0, end_ms - start_ms)
        packet.pts = packet.dts = start_ms
        if self._is_planned and not is_empty_cue(packet):
            self.planned.add(start_ms / 1000, max(start_ms, end_ms) / 1000)
        yield packet


class ConvertedSubtitles(CopiedSubtitles):
    """Text in another format."""

    def __init__(self, source: Any, output: OutputContainer, part: Part, encoder: str) -> None:
        self._decoder = decoder_of(source)
        self._decoder.open(strict=False)  # Only an open decoder has the header with the styles.
        super().__init__(source, output, part, output.add_stream(encoder, time_base=MILLISECOND))
        self.stream.codec_context.subtitle_header = self._decoder.subtitle_header
        self._encoder = encoder
        self._has_comments = self._decoder.codec.canonical_name in ("ass", "ssa")

    def _cue(self, packet: av.Packet, start_ms: int, end_ms: int) -> Iterator[av.Packet]:
        lines = [rectangle.ass for rectangle in self._decoder.decode2(packet) or ()]
        yield from self._show(lines, start_ms, end_ms)

    def _show(self, lines: list[bytes], start_ms: int, end_ms: int) -> Iterator[av.Packet]:
        """Takes the lines of ASS that FFmpeg decodes all text into."""
        for line in lines:
            yield from self._encoded(self._prepared(line), start_ms, end_ms)

    def _prepared(self, line: bytes) -> bytes:
        return line if self._encoder == "ass" else for_text_encoder(line, self._encoder, self._has_comments)

    def _encoded(self, line: bytes, start_ms: int, end_ms: int) -> Iterator[av.Packet]:
        packet = self.stream.codec_context.encode_subtitle(SubtitleSet.create(line, 0, 0))
        if bytes(packet).strip():  # WebM's reader takes a cue with no text for damage.
            yield from super()._cue(packet, start_ms, end_ms)


class _Showing(NamedTuple):
    line: bytes
    end_ms: int


class SequentialSubtitles(ConvertedSubtitles):
    """For MP4, which shows one cue at a time. While several overlap, one cue holds the text of them all."""

    def __init__(self, source: Any, output: OutputContainer, part: Part, encoder: str) -> None:
        super().__init__(source, output, part, encoder)
        self._showing: list[_Showing] = []
        self._written_ms = 0

    def _show(self, lines: list[bytes], start_ms: int, end_ms: int) -> Iterator[av.Packet]:
        yield from self._write_until(start_ms)
        self._showing += [_Showing(self._prepared(line), end_ms) for line in lines if end_ms > self._written_ms]

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        if self._showing and self._last_end() <= self._part.time_map.output_time(time) / MILLISECOND:
            yield from self.flush()

    def flush(self) -> Iterator[av.Packet]:
        yield from self._write_until(self._last_end())

    def _last_end(self) -> int:
        return max((cue.end_ms for cue in self._showing), default=0)

    def _write_until(self, time_ms: int) -> Iterator[av.Packet]:
        while self._showing and self._written_ms < time_ms:
            change = min(time_ms, *(cue.end_ms for cue in self._showing))
            first, *others = (cue.line for cue in self._showing)
            texts = (line.split(b",", FIELDS_BEFORE_THE_TEXT)[-1] for line in others)
            yield from self._encoded(rb"{\r}\N".join([first, *texts]), self._written_ms, change)
            self._showing, self._written_ms = [cue for cue in self._showing if cue.end_ms > change], change
        self._written_ms = max(self._written_ms, time_ms)

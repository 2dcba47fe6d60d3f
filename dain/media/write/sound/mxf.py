"""Sound for MXF, which stores each frame's samples beside it. So every track lasts exactly as long as the video."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
from av.container import OutputContainer

from dain.media.ffmpeg import padded_packet
from dain.media.write.tracks import Part

from .encoded import EncodedSound, SoundEncoding

MXF_SAMPLE_RATE = 48000

_LONGEST_PACKET_SAMPLES = 8192
_INTERLEAVING_SECONDS = 1  # How far a packet may lie from the pictures of its time.
_NOTICED_SAMPLES = MXF_SAMPLE_RATE // 10


class MxfSound(EncodedSound):
    """PCM that waits for its pictures, and is silent wherever the source has no sound."""

    def __init__(self, source: av.AudioStream, output: OutputContainer, part: Part, encoding: SoundEncoding) -> None:
        super().__init__(source, output, part, encoding)
        self._span = encoding.survey and encoding.survey.span
        self._sample_bytes = self.stream.codec_context.channels * (2 if encoding.encoder == "pcm_s16le" else 3)
        self._waiting = bytearray()
        self._written = self._due = 0
        self._is_over = False

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        if not self._is_over:
            self._hold(super().convert(packet))
        yield from ()

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        self._due = max(self._due, math.floor(self._part.time_map.output_time(time) * MXF_SAMPLE_RATE))
        if self._span and time > self._span[1] + _INTERLEAVING_SECONDS:
            self._end()
        elif not self._is_over:
            self._hold(super().advance(time))
        # The muxer keeps all pictures in memory until their sound comes.
        yield from self._release(
            pads=self._is_over or bool(self._span and time < self._span[0] - _INTERLEAVING_SECONDS)
        )

    def drain(self) -> Iterator[av.Packet]:
        self._hold(super().drain())
        yield from ()

    def flush(self) -> Iterator[av.Packet]:
        self._end()
        yield from self._release(pads=True)
        if (cut := len(self._waiting) // self._sample_bytes) > _NOTICED_SAMPLES:
            self.notice = f"cut {cut / MXF_SAMPLE_RATE:.2f} s off {self.planned.label}, as MXF ends with its pictures"

    def _plan(self, start: Fraction, end: Fraction) -> None:
        """The plan is the video's length, whatever the source's packets say."""

    def _end(self) -> None:
        if not self._is_over:
            self._is_over = True
            self._hold(super().flush())

    def _hold(self, packets: Iterable[av.Packet]) -> None:
        for packet in packets:
            early = (packet.pts or 0) * self._sample_bytes - self._written * self._sample_bytes - len(self._waiting)
            self._waiting += bytes(max(0, early)) + memoryview(packet)[max(0, -early) :]

    def _release(self, pads: bool) -> Iterator[av.Packet]:
        limit = self._due if pads else min(self._due, self._written + len(self._waiting) // self._sample_bytes)
        while (samples := min(limit - self._written, _LONGEST_PACKET_SAMPLES)) > 0:
            size = samples * self._sample_bytes
            packet = padded_packet(self._waiting[:size].ljust(size, b"\0"))
            del self._waiting[:size]
            packet.pts = packet.dts = self._written
            packet.duration, packet.time_base, packet.is_keyframe = samples, Fraction(1, MXF_SAMPLE_RATE), True
            self.planned.add(self._written / MXF_SAMPLE_RATE, (self._written + samples) / MXF_SAMPLE_RATE)
            self._written += samples
            yield packet

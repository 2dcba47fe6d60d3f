"""What must be known of a whole sound track before its start is written, gathered from its packets."""

import collections
import contextlib
from fractions import Fraction

import av

from .ffmpeg import exact, padded_packet

_AUDIBLE_SHIFT = 0.015
_STRAY_PACKETS = 3
# Broadcast codecs state their rate and channels in every packet. For each: the mask of its first 8 bytes that finds the
# sync word, that word, and the mask that finds the format.
_PACKET_HEADERS = {
    "aac": (0xFFF << 52, 0xFFF << 52, 0xFDC0 << 32),
    "ac3": (0xFFFF << 48, 0x0B77 << 48, 0xC0_00_E0_00),
    "eac3": (0xFFFF << 48, 0x0B77 << 48, 0xCF_00_00_00),
}


class SoundSurvey:
    def __init__(self, stream: av.AudioStream) -> None:
        context = stream.codec_context
        self.packets = 0
        self.gaps: list[tuple[Fraction, Fraction]] = []  # The start and end of each gap of over a second.
        self.is_uneven_pcm = False  # Whether counting its samples would give other times than its packets have.
        self._codec = context.name if context else ""
        self._formats = collections.Counter[int]()
        self._examples: dict[int, bytes] = {}  # A packet of each format.
        self._time_base = exact(stream.time_base) or Fraction(1)
        self._ticks_per_second = float(1 / self._time_base)
        is_pcm = context is not None and context.name.startswith("pcm_")
        self._bytes_per_second = (context.bit_rate or 0) / 8 if is_pcm else 0
        self._start_tick: int | None = None
        self._end_tick: int | None = None
        self._counted_seconds: float | None = None

    @property
    def changes_format(self) -> bool:
        """Only MPEG-TS lets AAC do that. Other containers state its rate and channels once."""
        return self._codec == "aac" and len(self._common_examples()) > 1

    def widest_layout(self) -> av.AudioLayout | None:
        """Of a track whose layout changes, as where a film in 5.1 follows an announcement in stereo."""
        layouts, examples = list[av.AudioLayout](), self._common_examples()
        for example in examples if len(examples) > 1 else ():
            decoder = av.Codec(self._codec, "r").create("audio")
            with contextlib.suppress(av.FFmpegError):
                layouts += (frame.layout for frame in decoder.decode(padded_packet(example)))
        return max(layouts, key=lambda layout: layout.nb_channels, default=None)

    def _common_examples(self) -> list[bytes]:
        return [self._examples[format] for format, count in self._formats.items() if count > _STRAY_PACKETS]

    @property
    def span(self) -> tuple[Fraction, Fraction] | None:
        if self._start_tick is None or self._end_tick is None:
            return None
        return self._start_tick * self._time_base, self._end_tick * self._time_base

    def add(self, packet: av.Packet) -> None:
        self.packets += 1
        if masks := _PACKET_HEADERS.get(self._codec):
            (sync_mask, sync, format_mask), header = masks, int.from_bytes(memoryview(packet)[:8])
            if header & sync_mask == sync:
                format = header & format_mask
                self._formats[format] += 1
                if self._formats[format] == _STRAY_PACKETS:
                    self._examples[format] = bytes(packet)
        if (tick := packet.pts) is not None:
            if self._end_tick is not None and tick - self._end_tick > self._ticks_per_second:
                self.gaps.append((self._end_tick * self._time_base, tick * self._time_base))
            self._start_tick = tick if self._start_tick is None else self._start_tick
            end_tick = tick + (packet.duration or 0)
            self._end_tick = end_tick if self._end_tick is None else max(self._end_tick, end_tick)
            if self._bytes_per_second:
                seconds = tick / self._ticks_per_second
                self._counted_seconds = seconds if self._counted_seconds is None else self._counted_seconds
                self.is_uneven_pcm |= abs(seconds - self._counted_seconds) > _AUDIBLE_SHIFT
        if self._counted_seconds is not None:
            self._counted_seconds += packet.size / self._bytes_per_second

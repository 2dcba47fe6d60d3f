"""Sound that is copied, packet by packet."""

import functools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from dain.media.ffmpeg import exact, padded_packet
from dain.media.write.tracks import Part, Track

from .channels import USUAL_LAYOUTS

_LONGEST_RUN_IN, _LONGEST_PACKET, _ROUNDING = 0.05, 1.0, 1e-7
_OPUS_PRE_SKIP = slice(10, 12)  # In its header.


def is_plain_pcm(stream: av.AudioStream) -> bool:
    """Whether its packets are bare interleaved samples, which can be cut anywhere."""
    name = stream.codec_context.name
    return name.startswith("pcm_") and not name.endswith(("bluray", "dvd", "lxf", "planar"))


def _limit_padding(context: Any, longest_run_in: float) -> None:
    """Keeps Matroska from telling players to skip samples that are no longer in the track.

    From FFmpeg 9 on, `initial_padding` covers all that an MP4's edit list hides, and those packets are not copied.
    """
    if getattr(context, "initial_padding", 0) > longest_run_in * context.sample_rate:
        is_opus = context.codec.canonical_name == "opus"
        context.initial_padding = int.from_bytes((context.extradata or b"")[_OPUS_PRE_SKIP], "little") if is_opus else 0


class CopiedSound(Track):
    """Times are floats here, each worked out afresh from its ticks, because an hour of TrueHD has 4 million packets."""

    def __init__(self, source: av.AudioStream, output: OutputContainer, part: Part) -> None:
        super().__init__(source, output, part)
        context = source.codec_context
        if context.layout.name.endswith(" channels") and context.channels in USUAL_LAYOUTS and is_plain_pcm(source):
            # AVI and WAV may leave the order open, which MP4 cannot.
            self.stream.codec_context.layout = USUAL_LAYOUTS[context.channels]
        self._rate = context.sample_rate
        self._bytes_per_sample = (context.bit_rate or 0) // (8 * self._rate) if is_plain_pcm(source) else 0
        # Matroska's tick is longer than some packets, so it lets them share a time.
        self._least_step = 0 if av.format.Flags.ts_nonstrict in av.format.Flags(output.format.flags) else 1
        self._numerator, self._denominator = (exact(source.time_base) or Fraction(1)).as_integer_ratio()
        self._next_start = self._seconds(source.start_time or 0)
        self._origin = float(part.origin)
        run_in = _LONGEST_RUN_IN if part.start is None else 0
        self._earliest_end = self._origin - run_in
        _limit_padding(self.stream.codec_context, run_in)
        self._end = math.inf if part.end is None else float(part.end)
        self._last_tick: int | None = None
        self._last_start: float | None = None
        self._usual_length = 0.0
        self.planned.slack = 0.06
        self.planned.is_counted = not self._bytes_per_sample  # MP4 hands PCM back in other portions.

    @functools.cached_property
    def _output_ticks(self) -> tuple[Fraction, float]:
        """The time base, which the muxer sets with its header, and the ticks in a second."""
        time_base = exact(self.stream.time_base) or Fraction(1)
        return time_base, float(1 / time_base)

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        start = self._next_start if packet.pts is None else self._seconds(packet.pts)
        # A packet with no duration gets that of the one before. MP4 would hide a last packet that has none.
        step = 0.0 if self._last_start is None else start - self._last_start
        self._last_start, self._usual_length = start, step if 0 < step <= _LONGEST_PACKET else self._usual_length
        self._next_start = end = start + (self._length(packet) or self._usual_length)
        is_early = start < self._earliest_end and end < self._earliest_end + _ROUNDING
        # An MP4 that was cut without encoding still holds what its edit list hides.
        if is_early or start >= self._end or (packet.is_discard and start > self._origin):
            return
        if self._bytes_per_sample and (start < self._origin or end > self._end):
            packet, start = self._cut_pcm(packet, start, end)
            end = start + self._length(packet)
        self.planned.add(start - self._origin, end - self._origin)
        packet.time_base, per_second = self._output_ticks
        tick = round(start * per_second) - round(self._origin * per_second)
        # Recordings stutter, and muxers refuse a time that falls.
        self._last_tick = tick if self._last_tick is None else max(tick, self._last_tick + self._least_step)
        packet.pts = packet.dts = self._last_tick
        packet.duration = round((end - start) * per_second)
        if packet.size:
            yield packet

    def end_at(self, time: Fraction) -> None:
        self._end = float(time)

    def _seconds(self, ticks: int) -> float:
        return ticks * self._numerator / self._denominator

    def _length(self, packet: av.Packet) -> float:
        if self._bytes_per_sample:
            return packet.size // self._bytes_per_sample / self._rate
        return self._seconds(packet.duration or 0)

    def _cut_pcm(self, packet: av.Packet, start: float, end: float) -> tuple[av.Packet, float]:
        """A packet of PCM may last for seconds, so it is cut at the sample."""
        first, limit = (round((time - start) * self._rate) for time in (max(start, self._origin), min(end, self._end)))
        cut = padded_packet(memoryview(packet)[first * self._bytes_per_sample : limit * self._bytes_per_sample])
        cut.is_keyframe = True
        return cut, start + first / self._rate

"""Sound that is decoded and encoded again."""

import collections
import contextlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
import av.filter
import numpy as np
from av.container import OutputContainer

from dain.media.ffmpeg import exact
from dain.media.planes import drain
from dain.media.sound_survey import SoundSurvey
from dain.media.write.tracks import Part, Track

from .channels import ChannelMap, ChannelMixer, opus_mapping_family
from .jitter import DRIFT_STEP, JitterFilter, TimedSound, frame_length
from .shared_stretch import SharedChannel, SharedStretcher
from .stretch import Stretcher

_BITS_PER_CHANNEL = 96_000
_GAP_MARGIN = Fraction(1, 10)  # Of a gap, this much is left open until the next frame gives its exact end.
_MOST_UNTIMED_FRAMES = 256
_SILENCE_SAMPLES = 8192
_CONVERSION_SLACK = 0.15  # Decoders hold samples back, and encoders pad them.


class SoundEncoding(NamedTuple):
    encoder: str
    rate: int
    channels: ChannelMap
    survey: SoundSurvey | None
    ambisonics: str | None  # The true layout, where the decoder names speakers.


class EncodedSound(Track):
    """Decodes, fills gaps with silence, stretches at the same pitch if the job changes speed, and encodes."""

    def __init__(self, source: av.AudioStream, output: OutputContainer, part: Part, encoding: SoundEncoding) -> None:
        super().__init__(source, output, part, _add_encoder(source.codec_context, output, encoding))
        self._mixes = bool(encoding.channels.mixed)
        self._rate = self.stream.codec_context.sample_rate
        self._decoder = source.codec_context
        self._decoder.flush_buffers()  # A trial may have used it.
        self._time_base = exact(source.time_base) or Fraction(1)
        self._stated_start = (source.start_time or 0) * self._time_base
        gaps = encoding.survey.gaps if encoding.survey else []
        self._gaps = collections.deque(gap for gap in gaps if part.end is None or gap[1] < part.end)
        self._untimed: list[av.AudioFrame] = []
        self._latest: av.AudioFrame | None = None
        self._next: Fraction | None = None  # The source time of the sample after those that were filtered.
        self._end_of_input = Fraction(0)  # Of the last frame, which may lie before that if it overlaps.
        self._packets_end: Fraction | None = None
        self._jitter = JitterFilter()
        self._graph: av.filter.Graph | None = None
        self._mixer: ChannelMixer | None = None
        self._stretcher: Stretcher | SharedChannel | None = None
        self._ambisonics = av.AudioLayout(encoding.ambisonics) if encoding.ambisonics else None
        self._is_drained = False
        self.shared_channel: SharedChannel | None = None
        # Mono tracks that agree in all of these are taken for the channels of one mix.
        is_mono = self.stream.codec_context.channels == 1
        self.mix = (self._rate, self._decoder.name, source.language, self._stated_start) if is_mono else None
        self._position = 0
        self.planned.is_counted = False
        self.planned.slack = _CONVERSION_SLACK * max(1, float(part.time_map.slowest))

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        start = None if packet.pts is None else packet.pts * self._time_base
        length = (packet.duration or 0) * self._time_base
        if start is not None and self._part.excludes(start - 1, start + length + 1):
            return  # A second to spare lets the decoder settle.
        frames = []
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError as error:
            self.damage = self.damage or error.strerror
        # A recording may begin with packets that do not decode.
        if start is not None and (frames or self._next is not None):
            end = start + (length or sum(map(frame_length, frames)))
            self._packets_end = end if self._packets_end is None else max(end, self._packets_end)
            self._plan(start, end)
        for frame in frames:
            yield from self._take(frame)

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        """Silence is written as the pictures pass, because a muxer cannot go back to put it between them."""
        while self._gaps and self._gaps[0][1] <= time:
            self._gaps.popleft()
        # Sound before the gap may still be on its way, if the file is badly interleaved.
        if self._gaps and self._gaps[0][0] < time and (self._packets_end or 0) >= self._gaps[0][0]:
            yield from self._place(self._jitter.flush())
            yield from self._silence(min(time, self._gaps[0][1] - _GAP_MARGIN))

    def drain(self) -> Iterator[av.Packet]:
        return self._drain()

    def _drain(self) -> Iterator[av.Packet]:
        if self._is_drained:
            return
        self._is_drained = True
        try:
            frames = self._decoder.decode(None)
        except av.FFmpegError:
            frames = []
        for frame in frames:
            yield from self._take(frame)
        yield from self._place_untimed(None)
        yield from self._place(self._jitter.flush())
        if self.damage and self._packets_end is not None:
            yield from self._silence(self._packets_end)
        yield from self._filter(None)
        if isinstance(self._stretcher, SharedChannel):
            self._stretcher.has_ended = True

    def flush(self) -> Iterator[av.Packet]:
        yield from self._drain()
        yield from self._finish_stretching()
        yield from self.stream.encode(None)

    def _plan(self, start: Fraction, end: Fraction) -> None:
        if end >= self._part.origin and not self._part.excludes(start, end):
            self.planned.add(*map(float, self._part.place(start, end)))

    def _take(self, frame: av.AudioFrame) -> Iterator[av.Packet]:
        time = None if frame.pts is None else frame.pts * self._time_base
        if frame.format.name.startswith(("flt", "dbl")) and not self._decoder.codec.lossy:
            for plane in frame.planes:  # Only sound that is stored as floats can hold NaN.
                samples = np.frombuffer(memoryview(plane), np.float32 if frame.format.bits == 32 else np.float64)
                np.nan_to_num(samples, copy=False, posinf=1, neginf=-1)
        if time is None and not self._jitter.has_started:
            self._untimed.append(frame)
            if len(self._untimed) == _MOST_UNTIMED_FRAMES:
                yield from self._place_untimed(None)
            return
        yield from self._place_untimed(time)
        yield from self._place(self._jitter.push(frame, time))

    def _place_untimed(self, end: Fraction | None) -> Iterator[av.Packet]:
        """Frames that came before the first with a time are counted back from it."""
        frames, self._untimed = self._untimed, []
        start = self._stated_start if end is None else end - sum(map(frame_length, frames))
        for index, frame in enumerate(frames):
            yield from self._place(self._jitter.push(frame, None if index else start))

    def _place(self, frames: Iterator[TimedSound]) -> Iterator[av.Packet]:
        """Each frame follows the one before, unless it comes with a time."""
        for frame, time in frames:
            start = self._end_of_input if time is None else time
            self._end_of_input = start + frame_length(frame)
            if self._part.end is not None and start >= self._part.end:
                continue
            if self._next is None:
                self._next = start
            if self._latest is None or _kind(frame) != _kind(self._latest):
                yield from self._filter(None)
                yield from self._finish_stretching()
                self._graph = self._build_graph(frame, self._next)
            self._latest = frame
            if start != self._next:
                if self._end_of_input <= self._next:
                    continue
                if start - self._next > DRIFT_STEP:
                    yield from self._silence(start)
                self._next = start  # Where frames overlap, the resampler drops the samples that came twice.
            yield from self._append(frame)

    def _silence(self, until: Fraction) -> Iterator[av.Packet]:
        while (like := self._latest) and self._next is not None:
            samples = min(round((until - self._next) * like.sample_rate), _SILENCE_SAMPLES)
            if samples <= 0:
                return
            self._plan(self._next, self._next + Fraction(samples, like.sample_rate))
            frame = av.AudioFrame(like.format.name, like.layout.name, samples)
            frame.sample_rate = like.sample_rate
            for plane in frame.planes:
                plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
            yield from self._append(frame)

    def _append(self, frame: av.AudioFrame) -> Iterator[av.Packet]:
        assert self._next is not None
        frame.pts, frame.time_base = round(self._next * frame.sample_rate), Fraction(1, frame.sample_rate)
        self._next += frame_length(frame)
        yield from self._filter(self._mixer.mix(frame) if self._mixer else frame)

    def _build_graph(self, frame: av.AudioFrame, start: Fraction) -> av.filter.Graph:
        part, graph, target = self._part, av.filter.Graph(), self.stream.codec_context
        start = max(start, part.origin)
        placed = round(part.time_map.output_time(start) * self._rate)
        self._position = max(placed, self._position) if self._graph else placed
        limits = [f"start={float(start):.6f}", *([f"end={float(part.end):.6f}"] if part.end is not None else [])]
        # The resampler trims overlaps, and follows drift by up to 1 %. After it, counting samples keeps the time.
        filters = [
            ("aresample", f"{self._rate}:async={self._rate // 100}:min_hard_comp=0.009"),
            ("atrim", ":".join(limits)),
        ]
        layout = self._ambisonics or frame.layout
        self._mixer = None if frame.layout == target.layout else ChannelMixer(layout, target.layout.name)
        if self._mixer and self._mixer.channels.mixed:
            # A limiter keeps the sums from clipping. Lower gains would make the whole track quieter.
            filters.append(("alimiter", "level=0:latency=1"))
            if not self._mixes:
                self.notice = f"mixed the {frame.layout.name} part of {self.planned.label} into {target.layout.name}"
        if part.time_map.slow != 1:
            shared, self.shared_channel = self.shared_channel, None
            own = Stretcher(part.time_map, start, self._rate, target.layout.nb_channels)
            self._stretcher = shared if shared and shared.shared.join(start) else own
        samples = "flt" if self._stretcher else target.format.name
        filters.append(("aformat", f"sample_fmts={samples}:channel_layouts={target.layout.name}"))
        nodes = [graph.add(name, settings) for name, settings in filters]
        rate, format = frame.sample_rate, av.AudioFormat("dbl") if self._mixer else frame.format
        source = graph.add_abuffer(None, rate, format, target.layout.name, time_base=Fraction(1, rate))
        graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
        return graph

    def _filter(self, frame: av.AudioFrame | None) -> Iterator[av.Packet]:
        if self._graph is None:
            return
        with contextlib.suppress(EOFError):  # The chosen part is over.
            self._graph.push(frame)
        for ready in drain(self._graph):
            if self._stretcher:
                yield from self._encode_samples(self._stretcher.push(ready.to_ndarray().reshape(ready.samples, -1).T))
            else:
                yield from self._encode(ready)

    def _finish_stretching(self) -> Iterator[av.Packet]:
        if self._stretcher:
            yield from self._encode_samples(self._stretcher.finish())

    def _encode_samples(self, samples: np.ndarray) -> Iterator[av.Packet]:
        if samples.size:
            interleaved = np.ascontiguousarray(samples.T).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(interleaved, "flt", self.stream.codec_context.layout.name)
            frame.sample_rate = self._rate
            yield from self._encode(frame)

    def _encode(self, frame: av.AudioFrame) -> Iterator[av.Packet]:
        frame.pts, frame.time_base = self._position, Fraction(1, self._rate)
        self._position += frame.samples
        yield from self.stream.encode(frame)


def stretch_mixes_together(tracks: Iterable[Track], part: Part) -> None:
    mixes = collections.defaultdict[object, list[EncodedSound]](list)
    for track in tracks:
        if isinstance(track, EncodedSound) and track.mix:
            mixes[track.mix].append(track)
    for mix in (mix for mix in mixes.values() if len(mix) > 1):
        shared = SharedStretcher(part.time_map, mix[0].stream.codec_context.sample_rate, len(mix))
        for track, channel in zip(mix, shared.channels, strict=True):
            track.shared_channel = channel


def _kind(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _add_encoder(source: av.AudioCodecContext, output: OutputContainer, encoding: SoundEncoding) -> Any:
    encoder, rate = encoding.encoder, encoding.rate
    stream: Any = output.add_stream(encoder, rate, time_base=Fraction(1, rate))
    context = stream.codec_context
    context.layout = encoding.channels.layout
    if encoder == "flac":
        context.format = "s16" if source.format and source.format.bits <= 16 else "s32"
    elif not encoder.startswith("pcm_"):
        context.bit_rate = _BITS_PER_CHANNEL * sum(map(bool, encoding.channels.gains)) * min(rate, 48000) // 48000
    if encoder == "libopus":
        context.options = {"mapping_family": str(opus_mapping_family(context.layout))}
    return stream

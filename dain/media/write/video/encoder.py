"""Frames to packets."""

import collections
import contextlib
import io
import math
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction

import av
from PIL import Image

from dain.errors import DainError
from dain.media.ffmpeg import error_cause, padded_packet
from dain.media.picture import BT2020, PictureFormat
from dain.media.planes import plane_views
from dain.notices import Notices
from dain.timing.timeline import Slot

from .converter import Converter
from .encoding import Encoding

_PIXELS_AT_ONCE = 16 * 1920 * 1080
# FFmpeg leaves this at BT.709, and decoders believe it before the container.
_DNX_COLOUR_BYTE, _DNX_BT2020 = 0x2C, 0x02


class Encoder:
    """Takes frames in the `source` format. Its packets carry durations, which FFmpeg's own do not.

    Several frames are converted at once, each in a thread. WebP's encoder has no threads, so it runs in those too.
    """

    def __init__(
        self, encoding: Encoding, source: PictureFormat, context: av.VideoCodecContext, notices: Notices
    ) -> None:
        self._encoding = encoding
        self._source = source
        self._context = context
        self._notices = notices
        self._threads = _thread_count(encoding, source)
        self._pool = ThreadPoolExecutor(self._threads, "dain convert") if self._threads > 1 else None
        self._of_thread = threading.local()
        self._started: collections.deque[Future[av.VideoFrame | av.Packet]] = collections.deque()
        self._durations: dict[int, int] = {}
        self._last_tick: int | None = None
        self._frames = 0
        self._watches_alpha = source.layout.alpha and not encoding.picture.layout.alpha

    def _tick(self, time: Fraction) -> int:
        return math.floor(time / self._encoding.pacing.time_base + Fraction(1, 2))

    def encode(self, frame: av.VideoFrame, slot: Slot) -> Iterator[av.Packet]:
        if self._watches_alpha and plane_views(frame, self._source.layout)[3].min() < self._source.layout.peak:
            self._watches_alpha = False
            holder = f"{self._encoding.codec} in {self._encoding.container.label}"
            self._notices.add(f"dropped the alpha channel, which {holder} cannot hold; .mkv, .mov and .png keep it")
        tick, self._frames = self._tick(slot.time), self._frames + 1
        tick = self._last_tick = tick if self._last_tick is None else max(tick, self._last_tick + 1)
        duration = self._durations[tick] = max(1, self._tick(slot.time + slot.duration) - tick)
        if not self._pool:
            yield from self._send(self._prepare(frame, tick, duration))
            return
        self._started.append(self._pool.submit(self._prepare, frame, tick, duration))
        while self._started and (len(self._started) > self._threads or self._started[0].done()):
            yield from self._send(self._started.popleft().result())

    def flush(self) -> Iterator[av.Packet]:
        for packet in self._last_packets():
            # Two frames cannot be reordered, and x265 takes their decoding times from memory that it never set.
            packet.dts = packet.pts if self._frames <= 2 else packet.dts
            yield packet
        if self._durations:
            raise DainError(f"{self._encoding.codec} left out {len(self._durations)} frames; check its options")

    def _last_packets(self) -> Iterator[av.Packet]:
        while self._started:
            yield from self._send(self._started.popleft().result())
        if self._pool:
            self._pool.shutdown()
        yield from self._send(None)

    def _prepare(self, frame: av.VideoFrame, tick: int, duration: int) -> av.VideoFrame | av.Packet:
        """All that needs no other frame, in any thread."""
        encoding, own = self._encoding, self._of_thread
        if not hasattr(own, "converter"):
            own.converter = Converter(encoding, self._source, threads=1 if self._pool else 0)
        frame = own.converter.convert(frame)
        frame.pts, frame.duration, frame.time_base = tick, duration, encoding.pacing.time_base
        if encoding.codec != "libwebp":
            return frame
        with self._failures():
            is_exact = encoding.options.get("lossless") == "1"
            return _exact_webp(frame) if is_exact else encoding.new_context().encode(frame)[0]

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            raise DainError(f"the encoder {self._encoding.codec} failed: {error_cause([], error)}") from error

    def _send(self, prepared: av.VideoFrame | av.Packet | None) -> Iterator[av.Packet]:
        with self._failures():
            packets = [prepared] if isinstance(prepared, av.Packet) else self._context.encode(prepared)
        for packet in packets:
            if packet.size:
                packet.duration = self._durations.pop(packet.pts or 0, 0)
                if self._encoding.codec == "dnxhd" and self._encoding.picture.matrix == BT2020:
                    memoryview(packet)[_DNX_COLOUR_BYTE] |= _DNX_BT2020
                yield packet


def _thread_count(encoding: Encoding, source: PictureFormat) -> int:
    """Each thread holds a frame back. So there are none where the encoder may not do that either, as in a live job."""
    has_work = encoding.filters or source.is_linear or encoding.picture.is_linear
    if not has_work or encoding.options.get("thread_type") == "slice":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(_PIXELS_AT_ONCE / (source.width * source.height)))


def _exact_webp(frame: av.VideoFrame) -> av.Packet:
    """FFmpeg has no option that stops libwebp from changing the colours of transparent pixels."""
    file = io.BytesIO()
    Image.fromarray(frame.to_ndarray()[..., [2, 1, 0, 3]]).save(file, "WEBP", lossless=True, exact=True)
    packet = padded_packet(file.getbuffer())
    packet.pts, packet.dts, packet.is_keyframe = frame.pts, frame.pts, True
    return packet

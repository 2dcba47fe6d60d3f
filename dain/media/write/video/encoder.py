"""Frames to packets."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterator
from fractions import Fraction

import av
from PIL import Image

from dain.errors import DainError
from dain.media.ffmpeg import error_cause, padded_packet
from dain.media.parallel import FramePool, threads_for
from dain.media.picture import BT2020, PictureFormat
from dain.media.planes import plane_views
from dain.notices import Notices
from dain.timing.timeline import Slot

from .codecs import rules
from .converter import Converter
from .encoding import Encoding

Prepared = av.VideoFrame | av.Packet

# FFmpeg leaves this at BT.709, and decoders believe it before the container.
_DNX_COLOUR_BYTE, _DNX_BT2020 = 0x2C, 0x02


class Encoder:
    """Takes frames in the `source` format. Its packets carry durations, which FFmpeg's own do not.

    Several frames are converted at once, each in a thread. Encoders with no threads of their own run in those too.
    """

    def __init__(
        self, encoding: Encoding, source: PictureFormat, context: av.VideoCodecContext, notices: Notices
    ) -> None:
        self._encoding = encoding
        self._source = source
        self._context = context
        self._notices = notices
        threads = _thread_count(encoding, source)
        self._pool = FramePool(functools.partial(_preparer, encoding, source, is_alone=threads == 1), threads)
        self._durations: dict[int, int] = {}
        self._last_tick: int | None = None
        self._frames = 0
        self._watches_alpha = source.layout.alpha and not encoding.picture.layout.alpha

    def _tick(self, time: Fraction) -> int:
        """Rounded half up, in whole numbers, which are far quicker than fractions."""
        (above, below), base = time.as_integer_ratio(), self._encoding.pacing.time_base
        return (2 * above * base.denominator // (below * base.numerator) + 1) // 2

    def encode(self, frame: Prepared, slot: Slot) -> Iterator[av.Packet]:
        """Raw video that needs no conversion may come as packets instead of frames. They only get their times."""
        tick, self._frames = self._tick(slot.time), self._frames + 1
        tick = self._last_tick = tick if self._last_tick is None else max(tick, self._last_tick + 1)
        duration = self._durations[tick] = max(1, self._tick(slot.time + slot.duration) - tick)
        if isinstance(frame, av.Packet):
            frame.pts, frame.dts, frame.duration, frame.is_keyframe = tick, tick, self._durations.pop(tick), True
            yield frame
            return
        if self._watches_alpha and plane_views(frame, self._source.layout)[3].min() < self._source.layout.peak:
            self._watches_alpha = False
            holder = f"{self._encoding.codec} in {self._encoding.container.label}"
            self._notices.add(f"dropped the alpha channel, which {holder} cannot hold; .mkv, .mov and .png keep it")
        for prepared in self._pool.add(frame, tick, duration):
            yield from self._send(prepared)

    def flush(self) -> Iterator[av.Packet]:
        for packet in self._last_packets():
            # Two frames cannot be reordered, and x265 takes their decoding times from memory that it never set.
            packet.dts = packet.pts if self._frames <= 2 else packet.dts
            yield packet
        if self._durations:
            raise DainError(f"{self._encoding.codec} left out {len(self._durations)} frames; check its options")

    def _last_packets(self) -> Iterator[av.Packet]:
        with contextlib.closing(self._pool):
            for prepared in self._pool.rest():
                yield from self._send(prepared)
        yield from self._send(None)

    def _send(self, prepared: Prepared | None) -> Iterator[av.Packet]:
        with _failures(self._encoding):
            packets = [prepared] if isinstance(prepared, av.Packet) else self._context.encode(prepared)
        for packet in packets:
            if packet.size:
                packet.duration = self._durations.pop(packet.pts or 0, 0)
                if self._encoding.codec == "dnxhd" and self._encoding.picture.matrix == BT2020:
                    memoryview(packet)[_DNX_COLOUR_BYTE] |= _DNX_BT2020
                yield packet


def _encodes_each_alone(encoding: Encoding) -> bool:
    """FFmpeg gives these encoders one thread. JPEG's frames depend on each other only where its quantiser may vary."""
    return encoding.codec == "libwebp" or (
        encoding.codec == "mjpeg" and encoding.options.items() >= rules("mjpeg").options.items()
    )


def _thread_count(encoding: Encoding, source: PictureFormat) -> int:
    """Each thread holds a frame back. So there are none where the encoder may not do that either, as in a live job."""
    has_work = encoding.filters or source.is_linear or encoding.picture.is_linear or _encodes_each_alone(encoding)
    may_hold_back = encoding.options.get("thread_type") != "slice"
    return threads_for(source.width, source.height) if has_work and may_hold_back else 1


def _preparer(
    encoding: Encoding, source: PictureFormat, is_alone: bool
) -> Callable[[av.VideoFrame, int, int], Prepared]:
    """For one thread. It does all that needs no other frame."""
    converter = Converter(encoding, source, threads=0 if is_alone else 1)
    encodes_too = _encodes_each_alone(encoding)

    def prepare(frame: av.VideoFrame, tick: int, duration: int) -> Prepared:
        frame = converter.convert(frame)
        frame.pts, frame.duration, frame.time_base = tick, duration, encoding.pacing.time_base
        if not encodes_too:
            return frame
        with _failures(encoding):
            is_exact = encoding.options.get("lossless") == "1"
            return _exact_webp(frame) if is_exact else encoding.new_context().encode(frame)[0]

    return prepare


@contextlib.contextmanager
def _failures(encoding: Encoding) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, ValueError) as error:
        raise DainError(f"the encoder {encoding.codec} failed: {error_cause([], error)}") from error


def _exact_webp(frame: av.VideoFrame) -> av.Packet:
    """FFmpeg has no option that stops libwebp from changing the colours of transparent pixels."""
    file = io.BytesIO()
    Image.fromarray(frame.to_ndarray()[..., [2, 1, 0, 3]]).save(file, "WEBP", lossless=True, exact=True)
    packet = padded_packet(file.getbuffer())
    packet.pts, packet.dts, packet.is_keyframe = frame.pts, frame.pts, True
    return packet

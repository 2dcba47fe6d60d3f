"""Frames to packets."""

import io
import math
from collections.abc import Iterator
from fractions import Fraction

import av
from PIL import Image

from dain.errors import DainError
from dain.media.colour_conversion import ColourConverter
from dain.media.ffmpeg import error_cause, padded_packet
from dain.media.picture import BT2020, PictureFormat
from dain.media.planes import FilterChain, copy_tags, plane_views
from dain.notices import Notices
from dain.timing.timeline import Slot

from . import linear_light
from .encoding import Encoding

# FFmpeg leaves this at BT.709, and decoders believe it before the container.
_DNX_COLOUR_BYTE, _DNX_BT2020 = 0x2C, 0x02


class Encoder:
    """Takes frames in the `source` format. Its packets carry durations, which FFmpeg's own do not."""

    def __init__(
        self, encoding: Encoding, source: PictureFormat, context: av.VideoCodecContext, notices: Notices
    ) -> None:
        self._encoding = encoding
        self._source = source
        self._context = context
        self._notices = notices
        self._colour = ColourConverter(source, encoding.colour_space) if encoding.colour_space else None
        self._chain: FilterChain | None = None
        self._durations: dict[int, int] = {}
        self._last_tick: int | None = None
        self._frames = 0
        self._is_exact_webp = encoding.codec == "libwebp" and encoding.options.get("lossless") == "1"
        self._watches_alpha = source.layout.alpha and not encoding.picture.layout.alpha

    def _tick(self, time: Fraction) -> int:
        return math.floor(time / self._encoding.pacing.time_base + Fraction(1, 2))

    def encode(self, frame: av.VideoFrame, slot: Slot) -> Iterator[av.Packet]:
        if self._watches_alpha and plane_views(frame, self._source.layout)[3].min() < self._source.layout.peak:
            self._watches_alpha = False
            holder = f"{self._encoding.codec} in {self._encoding.container.label}"
            self._notices.add(f"dropped the alpha channel, which {holder} cannot hold; .mkv, .mov and .png keep it")
        tick, self._frames = self._tick(slot.time), self._frames + 1
        frame.pts = self._last_tick = tick if self._last_tick is None else max(tick, self._last_tick + 1)
        self._durations[frame.pts] = max(1, self._tick(slot.time + slot.duration) - frame.pts)
        if self._source.is_linear and not self._encoding.picture.is_linear:
            frame = linear_light.to_screen(
                frame, self._source, self._encoding.picture.layout.alpha, self._encoding.gamut
            )
        if self._colour:
            frame = self._colour.convert(frame)
        if self._encoding.filters and not self._chain:
            self._chain = FilterChain(frame, self._encoding.filters, palette=self._encoding.pixel_format == "pal8")
        for ready in self._chain.process(frame) if self._chain else [frame]:
            yield from self._send(ready)

    def flush(self) -> Iterator[av.Packet]:
        for ready in self._chain.process(None) if self._chain else ():
            yield from self._send(ready)
        for packet in self._send(None):
            # Two frames cannot be reordered, and x265 takes their decoding times from memory that it never set.
            packet.dts = packet.pts if self._frames <= 2 else packet.dts
            yield packet
        if self._durations:
            raise DainError(f"{self._encoding.codec} left out {len(self._durations)} frames; check its options")

    def _for_exr(self, frame: av.VideoFrame) -> av.VideoFrame:
        if not self._source.is_linear:
            frame = linear_light.to_light(frame, self._source.transfer, self._encoding.picture)
        if self._encoding.options["format"] == "half":
            linear_light.round_to_half(frame, self._encoding.picture)
        return frame

    def _send(self, frame: av.VideoFrame | None) -> Iterator[av.Packet]:
        if frame is not None and self._encoding.picture.is_linear:
            frame = self._for_exr(frame)
        if frame is not None:
            frame.time_base, frame.duration = self._encoding.pacing.time_base, self._durations[frame.pts or 0]
            copy_tags(self._encoding.picture, frame)
        try:
            packets = [_exact_webp(frame)] if frame and self._is_exact_webp else self._context.encode(frame)
        except (av.FFmpegError, ValueError) as error:
            raise DainError(f"the encoder {self._encoding.codec} failed: {error_cause([], error)}") from error
        for packet in packets:
            if packet.size:
                packet.duration = self._durations.pop(packet.pts or 0, 0)
                if self._encoding.codec == "dnxhd" and self._encoding.picture.matrix == BT2020:
                    memoryview(packet)[_DNX_COLOUR_BYTE] |= _DNX_BT2020
                yield packet


def _exact_webp(frame: av.VideoFrame) -> av.Packet:
    """FFmpeg has no option that stops libwebp from changing the colours of transparent pixels."""
    file = io.BytesIO()
    Image.fromarray(frame.to_ndarray()[..., [2, 1, 0, 3]]).save(file, "WEBP", lossless=True, exact=True)
    packet = padded_packet(file.getbuffer())
    packet.pts, packet.dts, packet.is_keyframe = frame.pts, frame.pts, True
    return packet

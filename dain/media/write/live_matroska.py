"""Gets each frame out of FFmpeg's Matroska muxer at once.

FFmpeg keeps the last packet for interleaving, and the muxer keeps a cluster until the next one begins. PyAV cannot
flush either. So two spacer packets follow each frame and push it out, and they are cut from the bytes again.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

import av

from dain.media.ffmpeg import padded_packet
from dain.media.formats.ebml import Element, Id, children, element

from .video.encoding import Encoding

# A cluster for each packet, with no checksum that cutting would break, and no wait for another track's packets.
OPTIONS = {"cluster_size_limit": "0", "write_crc32": "0", "max_interleave_delta": "1", "flush_packets": "1"}

_MILLISECOND = Fraction(1, 1000)  # Matroska's tick.
_SPACERS = 2
_VP9_SPACER = b"\x88"  # "Show an earlier frame". FFmpeg would merge an empty packet into the next.
_CLUSTER_TIME, _SIMPLE_BLOCK = 0xE7, 0xA3
_FIRST_TRACK, _BLOCK_HEADER_BYTES = 0x81, 4


class Spacers:
    """For the output's first track."""

    def __init__(self, stream: av.VideoStream, encoding: Encoding) -> None:
        self._stream, self._time_base = stream, encoding.pacing.time_base
        self._content = _VP9_SPACER if stream.codec_context.codec.canonical_name == "vp9" else b""
        self._earliest: int | None = None

    def after(self, packet: av.Packet) -> list[av.Packet]:
        """Call it before the packet is muxed. A frame that comes within the last one's spacers is moved past them."""
        if self._earliest is not None and (packet.dts or 0) < self._earliest:
            packet.dts, packet.pts = self._earliest, max(self._earliest, packet.pts or 0)
        step = math.ceil(_MILLISECOND / self._time_base)
        if (packet.duration or 0) <= 2 * _SPACERS * step:
            return []
        ticks = [(packet.dts or 0) + step * count for count in range(1, _SPACERS + 1)]
        self._earliest = ticks[-1]
        return list(map(self._spacer, ticks))

    def _spacer(self, tick: int) -> av.Packet:
        packet = padded_packet(self._content)
        packet.stream, packet.time_base, packet.pts, packet.dts = self._stream, self._time_base, tick, tick
        return packet

    def cut_from(self, content: bytes) -> list[bytes]:
        """Takes whole elements, as the muxer writes them."""
        return list(self._without_spacers(memoryview(content), 0))

    def _without_spacers(self, buffer: memoryview, start: int) -> Iterator[bytes]:
        for found in children(buffer, start, len(buffer)):
            if found.id == Id.SEGMENT:  # It has no end.
                yield bytes(buffer[found.start : found.body])
                yield from self._without_spacers(buffer, found.body)
            elif found.id != Id.CLUSTER:
                yield bytes(buffer[found.start : found.end])
            else:
                kept = [part for part in children(buffer, found.body, found.end) if not self._is_spacer(buffer, part)]
                if any(part.id != _CLUSTER_TIME for part in kept):
                    yield element(Id.CLUSTER, *(bytes(buffer[part.start : part.end]) for part in kept))

    def _is_spacer(self, buffer: memoryview, part: Element) -> bool:
        is_video = part.id == _SIMPLE_BLOCK and buffer[part.body] == _FIRST_TRACK
        return is_video and part.end - part.body <= _BLOCK_HEADER_BYTES + len(self._content)

"""Still pictures to an animated WebP or PNG.

Each frame replaces the one before whole. So segments can be joined, and what is transparent leaves no trail, as it
would through FFmpeg's WebP muxer.
"""

import io
import itertools
import struct
from abc import abstractmethod
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av

from dain.errors import DainError
from dain.media.formats import icc, png, webp
from dain.media.source import TrackReader
from dain.media.write.kept_metadata import drop_captions, kept_metadata
from dain.media.write.muxer import Muxer, OutputPlan, drop_tracks
from dain.media.write.text.timecode_tags import timecode_tags
from dain.notices import Notices

_SHORTEST_DELAY = Fraction(11, 1000)
_LARGEST_WORD = 0xFFFF


class _AnimationMuxer(Muxer):
    def __init__(self, file: Path | io.BytesIO, plan: OutputPlan, reader: TrackReader | None, notices: Notices) -> None:
        encoding = plan.encoding
        drop_tracks(reader, encoding.container.label, notices)
        timecode_tags(plan.source, encoding, notices)
        drop_captions(plan.source, encoding, notices)
        self._icc_profile = kept_metadata(plan.source, encoding, notices).icc_profile
        self.context = encoding.new_context()
        self.context.open()
        self._size = encoding.picture.width, encoding.picture.height
        self._has_alpha = plan.source.picture.layout.alpha
        self._plays = plan.source.plays
        self._time_base = encoding.pacing.time_base
        self._shown_until: Fraction | None = None
        self._owns_file = isinstance(file, Path)
        self._file: BinaryIO = file.open("wb") if isinstance(file, Path) else file

    def write(self, packet: av.Packet) -> None:
        """Each frame's length makes up for the rounding of those before it."""
        start = (packet.pts or 0) * self._time_base
        shown_from = start if self._shown_until is None else self._shown_until
        wanted = max(start + (packet.duration or 0) * self._time_base - shown_from, _SHORTEST_DELAY)
        self._shown_until = shown_from + self._add_frame(bytes(packet), wanted)

    @abstractmethod
    def _add_frame(self, still: bytes, seconds: Fraction) -> Fraction:
        """Returns the length that it stored."""

    def close(self) -> None:
        if self._owns_file:
            self._file.close()


class WebpMuxer(_AnimationMuxer):
    _DOES_NOT_BLEND = 0x02
    _LARGEST_FILE = 2**32 - 2

    def _add_frame(self, still: bytes, seconds: Fraction) -> Fraction:
        if not self._file.tell():
            self._file.write(b"RIFF\0\0\0\0WEBP")
            self._file.write(webp.header_chunks(self._size, self._has_alpha, self._icc_profile, is_animated=True))
            self._file.write(webp.chunk(b"ANIM", struct.pack("<IH", 0, min(self._plays, _LARGEST_WORD))))
        ticks = round(seconds / webp.TICK)
        header = bytes(6) + webp.size_fields(self._size) + ticks.to_bytes(3, "little") + bytes([self._DOES_NOT_BLEND])
        self._file.write(webp.chunk(b"ANMF", header + webp.picture_chunks(still)))
        if self._file.tell() > self._LARGEST_FILE:
            raise DainError("a WebP holds at most 4 GiB; write a video, or a part with --start and --end")
        return ticks * webp.TICK

    def finish(self) -> None:
        size = self._file.tell()
        self._file.seek(4)
        self._file.write(struct.pack("<I", size - 8))
        self.close()


class ApngMuxer(_AnimationMuxer):
    _frames = _sequence = _control_at = 0

    def _add_frame(self, still: bytes, seconds: Fraction) -> Fraction:
        if self._icc_profile and not self._frames:
            still = icc.embed_in_png(still, self._icc_profile)
        chunks = list(png.chunks(still))
        if not self._frames:
            self._file.write(png.SIGNATURE)
            for name, body in itertools.takewhile(lambda chunk: chunk[0] != b"IDAT", chunks):
                self._add(name, body)
            self._control_at = self._file.tell()
            self._add_control()
        # Both halves of the fraction have 16 bits.
        delay = seconds.limit_denominator(max(1, int(_LARGEST_WORD / (seconds + 1 if seconds > 1 else 1))))
        self._add_numbered(b"fcTL", struct.pack(">4I2H2B", *self._size, 0, 0, *delay.as_integer_ratio(), 0, 0))
        pixels = b"".join(body for name, body in chunks if name == b"IDAT")
        if self._frames:
            self._add_numbered(b"fdAT", pixels)
        else:
            self._add(b"IDAT", pixels)
        self._frames += 1
        return delay

    def finish(self) -> None:
        self._add(b"IEND", b"")
        self._file.seek(self._control_at)
        self._add_control()
        self.close()

    def _add_control(self) -> None:
        self._add(b"acTL", struct.pack(">2I", self._frames, self._plays))

    def _add_numbered(self, name: bytes, body: bytes) -> None:
        self._add(name, self._sequence.to_bytes(4) + body)
        self._sequence += 1

    def _add(self, name: bytes, body: bytes) -> None:
        self._file.write(png.chunk(name, body))

"""Adds the display width, the ICC profile, the 3D, 360° and ambisonics tags and BCP 47 languages to MP4 and MOV.

FFmpeg has no box for such languages, writes a profile only in place of the colour tags, and leaves the 3D and 360° tags
out of MOV. It describes all timed metadata as GoPro's.
"""

import math
import struct
from typing import BinaryIO, NamedTuple

import av
from av.container import OutputContainer

from dain.media.formats.mp4 import (
    HEADER_BYTES,
    VIDEO_FIELDS,
    Box,
    box,
    children,
    descend,
    full_box,
    read_movie,
    replaced,
    sample_entry,
    sound_fields,
    tracks,
)
from dain.media.metadata import Metadata
from dain.media.picture import PictureFormat

from .padding import pad_tag

STEREO_MODES = {"top_bottom": 1, "left_right": 2}

_PROJECTION_BOXES = {"equirectangular": b"equi", "cubemap": b"cbmp"}
_HANDLER_NAMES = {
    "video": "VideoHandler",
    "audio": "SoundHandler",
    "subtitle": "SubtitleHandler",
    "data": "MetaHandler",
}
_HANDLER_FIELDS = 24  # Before the name in `hdlr`.
_HAS_HEAD_LOCKED_STEREO = 0x80
_DESCRIBES_VIDEO = box(b"tref", box(b"cdsc", (1).to_bytes(4)))


class _Boxes(NamedTuple):
    language: bytes
    video: bytes
    sound: bytes
    data_entry: bytes


class Mp4Additions:
    """Made before FFmpeg writes the header. `metadata` counts the output's streams, the video's first."""

    def __init__(self, output: OutputContainer, picture: PictureFormat, metadata: Metadata, is_mov: bool) -> None:
        self._is_mov = is_mov
        # The aspect has a box of its own, but some players of MP4 take the width to show from the track's header.
        is_stretched = not is_mov and picture.pixel_aspect not in (None, 1)
        self._fixed_point_width = round(picture.width * (picture.pixel_aspect or 1) * 2**16) if is_stretched else 0
        self._by_padding: dict[bytes, _Boxes] = {}
        for stream in output.streams:
            tag = metadata.languages.get(stream.index)
            language = full_box(b"elng", tag.encode(), b"\0") if tag else b""
            sound = _ambisonics_box(layout) if (layout := metadata.ambisonics.get(stream.index)) else b""
            boxes = _Boxes(
                language,
                _video_boxes(metadata) if stream.index == 0 else b"",
                sound,
                metadata.data_entries.get(stream.index, b""),
            )
            if length := sum(map(len, boxes)) + bool(boxes.data_entry) * (len(_DESCRIBES_VIDEO) + HEADER_BYTES):
                self._by_padding[pad_tag(stream, "handler_name", _HANDLER_NAMES[stream.type], length)] = boxes

    def __bool__(self) -> bool:
        return bool(self._by_padding or self._fixed_point_width)

    def apply(self, file: BinaryIO) -> None:
        offset, content = read_movie(file)
        movie = bytearray(content)
        if 0 < self._fixed_point_width < 2**32:
            (header,) = descend(movie, tracks(movie)[0], b"tkhd")
            struct.pack_into(">I", movie, header.end - 8, self._fixed_point_width)
        for track in tracks(movie):
            _, handler = descend(movie, track, b"mdia", b"hdlr")
            name = bytes(movie[handler.body + _HANDLER_FIELDS : handler.end])
            name = name[1:] if self._is_mov else name[:-1]  # MOV puts a length before it, and MP4 a zero after it.
            for padding, boxes in self._by_padding.items():
                if name.endswith(padding):
                    self._rewrite(movie, track, name.removesuffix(padding), boxes)
        file.seek(offset)
        file.write(movie)

    def _rewrite(self, movie: bytearray, track: Box, name: bytes, boxes: _Boxes) -> None:
        """The boxes take the padding's room, so the track keeps its size."""
        media, handler = descend(movie, track, b"mdia", b"hdlr")
        if added := boxes.video or boxes.sound:
            _, *parents, entry = sample_entry(movie, track)
            for parent in (*parents, entry):
                struct.pack_into(">I", movie, parent.start, parent.end - parent.start + len(added))
            # An entry of MOV may end with zeros that are no box.
            skip = VIDEO_FIELDS if boxes.video else sound_fields(movie, entry)
            at = max(
                (found.end for found in children(movie, entry, skip) if any(found.name)), default=entry.body + skip
            )
            movie[at:at] = added
        fields = bytes(movie[handler.body : handler.body + _HANDLER_FIELDS])
        name = bytes([len(name) & 0xFF]) + name if self._is_mov else name + b"\0"
        header = box(b"hdlr", fields, name) + boxes.language
        if boxes.data_entry:
            _, information, *rest = sample_entry(movie, track)
            middle = movie[media.body : handler.start], header, movie[handler.end : information.start]
            new = box(b"mdia", *map(bytes, middle), replaced(movie, [information, *rest], boxes.data_entry))
            spare = media.end - media.start - len(_DESCRIBES_VIDEO + new) - HEADER_BYTES
            movie[media.start : media.end] = _DESCRIBES_VIDEO + new + box(b"free", bytes(spare))
        else:
            movie[handler.start : handler.end] = header


def _ambisonics_box(layout: str) -> bytes:
    """As Google's Spatial Audio RFC defines it, with ACN order and SN3D normalisation."""
    channels = av.AudioLayout(layout).nb_channels
    side = math.isqrt(channels)
    kind = _HAS_HEAD_LOCKED_STEREO * (channels > side**2)
    return box(b"SA3D", struct.pack(f">xBI2xI{channels}I", kind, side - 1, channels, *range(channels)))


def _video_boxes(metadata: Metadata) -> bytes:
    boxes = box(b"colr", b"prof", metadata.icc_profile) if metadata.icc_profile else b""
    if metadata.stereo_mode:
        boxes += full_box(b"st3d", bytes([STEREO_MODES[metadata.stereo_mode]]))
    if projection := metadata.projection:
        pose = full_box(b"prhd", struct.pack(">3i", *projection.pose))
        shape = box(_PROJECTION_BOXES[projection.kind], projection.details)
        boxes += box(b"sv3d", full_box(b"svhd", b"dain\0"), box(b"proj", pose, shape))
    return boxes

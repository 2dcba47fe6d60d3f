"""Adds the display size, the 360° projection and BCP 47 languages to Matroska's tracks."""

import struct
import zlib
from fractions import Fraction

from av.container import OutputContainer

from dain.media.formats.ebml import Element, Id, child, children, element, number, void
from dain.media.metadata import Metadata, Projection
from dain.media.picture import PictureFormat

from .padding import pad_tag

_PIXELS, _ASPECT_RATIO = 0, 3  # Display units. WebM knows only the first.
_PROJECTION_TYPES = {"equirectangular": 1, "cubemap": 2}
_DISPLAY_IDS = {Id.DISPLAY_WIDTH, Id.DISPLAY_HEIGHT, Id.DISPLAY_UNIT}
_SPARE_BYTES = 24  # For the longer size fields of rewritten elements, and for the void that takes up the rest.
# The display size of a 3D picture is that of one eye's view. These are its shares of the width and the height.
_VIEW_SHARES: dict[str, tuple[Fraction | int, Fraction | int]] = {
    **dict.fromkeys(("left_right", "right_left", "col_interleaved_lr", "col_interleaved_rl"), (Fraction(1, 2), 1)),
    **dict.fromkeys(("top_bottom", "bottom_top", "row_interleaved_lr", "row_interleaved_rl"), (1, Fraction(1, 2))),
}


class MatroskaAdditions:
    """Made before FFmpeg writes the header. `metadata.languages` goes by the output's streams, the video's first."""

    def __init__(self, output: OutputContainer, picture: PictureFormat, metadata: Metadata, is_webm: bool) -> None:
        self._replaced, self._video = set[int](), b""
        if picture.pixel_aspect or metadata.stereo_mode:
            self._replaced |= _DISPLAY_IDS
            self._video += _display_size(picture, metadata.stereo_mode, is_webm)
        if metadata.projection:
            self._replaced.add(Id.PROJECTION)
            self._video += _projection(metadata.projection)
        self._by_padding: dict[bytes, bytes] = {}
        for stream in output.streams:
            tag = metadata.languages.get(stream.index)
            language = element(Id.LANGUAGE_BCP_47, tag.encode()) if tag else b""
            if language or (stream.index == 0 and self._replaced):
                length = len(language) + len(self._video) * (stream.index == 0) + _SPARE_BYTES
                self._by_padding[pad_tag(stream, "title", "", length)] = language

    def __bool__(self) -> bool:
        return bool(self._by_padding)

    def apply(self, file: memoryview) -> bool:
        """Takes the start of the file. False if that does not yet hold all the tracks."""
        segment = child(file, Element(0, 0, 0, len(file)), Id.SEGMENT)
        tracks = segment and child(file, segment, Id.TRACKS)
        if not tracks or tracks.end > len(file):
            return False
        entries = [entry for entry in children(file, tracks.body, tracks.end) if entry.id == Id.TRACK_ENTRY]
        for entry in entries:
            if name := child(file, entry, Id.NAME):
                for padding, language in self._by_padding.items():
                    if (title := bytes(file[name.body : name.end])).endswith(padding):
                        self._rewrite(file, entry, title.removesuffix(padding), language, entry == entries[0])
                        break
        if checksum := child(file, tracks, Id.CRC_32):
            file[checksum.body : checksum.end] = zlib.crc32(file[checksum.end : tracks.end]).to_bytes(4, "little")
        return True

    def _rewrite(self, file: memoryview, entry: Element, title: bytes, language: bytes, is_main: bool) -> None:
        body = b""
        for part in children(file, entry.body, entry.end):
            if part.id == Id.NAME:
                body += element(Id.NAME, title) if title else b""
            elif part.id == Id.VIDEO and is_main:
                others = (old for old in children(file, part.body, part.end) if old.id not in self._replaced)
                body += element(Id.VIDEO, *(bytes(file[old.start : old.end]) for old in others), self._video)
            else:
                body += file[part.start : part.end]
        body += language
        file[entry.body : entry.end] = body + void(entry.end - entry.body - len(body))


def _display_size(picture: PictureFormat, stereo_mode: str | None, is_webm: bool) -> bytes:
    across, down = _VIEW_SHARES.get(stereo_mode or "", (1, 1))
    width, height = picture.width * (picture.pixel_aspect or Fraction(1)) * across, Fraction(picture.height) * down
    if not stereo_mode and width == picture.width:
        return b""
    if is_webm or (stereo_mode and width.denominator == height.denominator == 1):
        size, unit = (max(1, round(width)), max(1, round(height))), _PIXELS
    else:
        size, unit = (width / height).limit_denominator(2**20).as_integer_ratio(), _ASPECT_RATIO
    return number(Id.DISPLAY_WIDTH, size[0]) + number(Id.DISPLAY_HEIGHT, size[1]) + number(Id.DISPLAY_UNIT, unit)


def _projection(projection: Projection) -> bytes:
    angles = (struct.pack(">d", angle / 2**16) for angle in projection.pose)
    return element(
        Id.PROJECTION,
        number(Id.PROJECTION_TYPE, _PROJECTION_TYPES[projection.kind]),
        element(Id.PROJECTION_PRIVATE, projection.details),
        *map(element, (Id.POSE_YAW, Id.POSE_PITCH, Id.POSE_ROLL), angles),
    )

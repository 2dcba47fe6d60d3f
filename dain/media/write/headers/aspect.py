"""Writes the pixel aspect into the header of Matroska, y4m, MP4 and MXF.

Their muxers take it from a field that PyAV cannot set, so the header is mended after FFmpeg has written it.
"""

import re
import struct
import zlib
from fractions import Fraction

from dain.media.formats.ebml import Element, Id, child, children, element, number, void
from dain.media.picture import PictureFormat

# It is added to the video track's title, and given up for the aspect. So nothing else in the file has to move.
ROOM_IN_TITLE = " " * 48

_MXF_ASPECT_TAG = b"\x32\x0e\x00\x08"  # With its length, in the picture's descriptor.
_PIXELS, _ASPECT_RATIO = 0, 3  # Display units. WebM knows only the first.


def y4m_with_aspect(start: bytes, picture: PictureFormat) -> bytes:
    aspect = picture.pixel_aspect or Fraction(1)
    return re.sub(rb"\A(YUV4MPEG2 [^\n]*? A)\d+:\d+", rb"\g<1>%d:%d" % aspect.as_integer_ratio(), start)


def tag_mp4(file: memoryview, picture: PictureFormat) -> None:
    """The aspect has a box of its own, but some players take the size to show from the end of the track's header."""
    start = end = 0
    for name in (b"moov", b"trak", b"tkhd"):
        while start + 8 <= len(file) and file[start + 4 : start + 8] != name:
            start += max(8, int.from_bytes(file[start : start + 4]))
        start, end = start + 8, start + int.from_bytes(file[start : start + 4])
    width = round(picture.width * (picture.pixel_aspect or 1) * 2**16)
    if start < end <= len(file) and width < 2**32:
        file[end - 8 : end - 4] = width.to_bytes(4)


def tag_mxf(file: memoryview, picture: PictureFormat) -> None:
    """FFmpeg takes all DNxHR to have square pixels."""
    shape = (picture.width * (picture.pixel_aspect or Fraction(1)) / picture.height).limit_denominator(2**16)
    if found := re.search(_MXF_ASPECT_TAG, file):
        struct.pack_into(">2I", file, found.end(), *shape.as_integer_ratio())


def tag_matroska(file: memoryview, picture: PictureFormat, is_webm: bool) -> bool:
    """Takes the start of a file whose first track is the video. False if that does not yet hold all the tracks."""
    segment = child(file, Element(0, 0, 0, len(file)), Id.SEGMENT)
    tracks = segment and child(file, segment, Id.TRACKS)
    if not tracks or tracks.end > len(file) or not (entry := child(file, tracks, Id.TRACK_ENTRY)):
        return False
    body = b""
    for part in children(file, entry.body, entry.end):
        if part.id == Id.NAME:
            title = bytes(file[part.body : part.end]).removesuffix(ROOM_IN_TITLE.encode())
            body += element(Id.NAME, title) if title else b""
        elif part.id == Id.VIDEO:
            others = (old for old in children(file, part.body, part.end) if old.id != Id.DISPLAY_UNIT)
            body += element(Id.VIDEO, *(bytes(file[old.start : old.end]) for old in others), _display(picture, is_webm))
        else:
            body += file[part.start : part.end]
    file[entry.body : entry.end] = body + void(entry.end - entry.body - len(body))
    if checksum := child(file, tracks, Id.CRC_32):
        file[checksum.body : checksum.end] = zlib.crc32(file[checksum.end : tracks.end]).to_bytes(4, "little")
    return True


def _display(picture: PictureFormat, is_webm: bool) -> bytes:
    width = picture.width * (picture.pixel_aspect or Fraction(1))
    if width == picture.width:
        return b""
    if is_webm:
        size, unit = (max(1, round(width)), picture.height), _PIXELS
    else:
        size, unit = (width / picture.height).limit_denominator(2**20).as_integer_ratio(), _ASPECT_RATIO
    return number(Id.DISPLAY_WIDTH, size[0]) + number(Id.DISPLAY_HEIGHT, size[1]) + number(Id.DISPLAY_UNIT, unit)

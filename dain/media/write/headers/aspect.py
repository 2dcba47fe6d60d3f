"""Writes the pixel aspect into the header of y4m and MXF, whose muxers take it from a field that PyAV cannot set."""

import re
import struct
from fractions import Fraction

from dain.media.picture import PictureFormat

_MXF_ASPECT_TAG = b"\x32\x0e\x00\x08"  # With its length, in the picture's descriptor.


def y4m_with_aspect(start: bytes, picture: PictureFormat) -> bytes:
    aspect = picture.pixel_aspect or Fraction(1)
    return re.sub(rb"\A(YUV4MPEG2 [^\n]*? A)\d+:\d+", rb"\g<1>%d:%d" % aspect.as_integer_ratio(), start)


def tag_mxf(file: memoryview, picture: PictureFormat) -> None:
    """FFmpeg takes all DNxHR to have square pixels."""
    shape = (picture.width * (picture.pixel_aspect or Fraction(1)) / picture.height).limit_denominator(2**16)
    if found := re.search(_MXF_ASPECT_TAG, file):
        struct.pack_into(">2I", file, found.end(), *shape.as_integer_ratio())

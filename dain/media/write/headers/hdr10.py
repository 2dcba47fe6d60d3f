"""Puts HDR10's mastering data into the container, where players and sites look before they decode.

PyAV has no setter for a stream's side data, but it copies that of another stream. So a Matroska header is made that
says nothing else, and FFmpeg reads it.
"""

import io
import struct

import av
from av.bitstream import BitStreamFilterContext

from dain.media.formats.ebml import Id, element, number
from dain.media.picture import PictureFormat

_CODEC_IDS = {
    "h264": b"V_MPEG4/ISO/AVC",
    "hevc": b"V_MPEGH/ISO/HEVC",
    "av1": b"V_AV1",
    "vp8": b"V_VP8",
    "vp9": b"V_VP9",
    "ffv1": b"V_FFV1",
    "prores": b"V_PRORES",
    "mpeg2video": b"V_MPEG2",
}
# Matroska's elements for the values of PictureFormat.mastering_display.
_MASTERING_IDS = (*range(0x55D1, 0x55D9), 0x55DA, 0x55D9)


def can_tag(codec: str) -> bool:
    return av.Codec(codec, "w").canonical_name in _CODEC_IDS


def tag_hdr10(stream: av.VideoStream, picture: PictureFormat) -> None:
    """This resets the stream's other parameters, so it comes before they are set."""
    codec = stream.codec_context.codec
    if (picture.mastering_display or picture.light_level) and can_tag(codec.name):
        with av.open(io.BytesIO(_header(_CODEC_IDS[codec.canonical_name], picture)), "r", "matroska") as template:
            BitStreamFilterContext("null", template.streams.video[0], stream)


def _header(codec_id: bytes, picture: PictureFormat) -> bytes:
    colour: list[bytes] = []
    if picture.light_level:
        colour += map(number, (Id.MAX_CLL, Id.MAX_FALL), picture.light_level)
    if picture.mastering_display:
        values = (struct.pack(">d", value) for value in picture.mastering_display)
        colour.append(element(Id.MASTERING, *map(element, _MASTERING_IDS, values)))
    labels = number(Id.TRACK_NUMBER, 1), number(Id.TRACK_TYPE, 1), element(Id.CODEC_ID, codec_id)
    size = number(Id.PIXEL_WIDTH, picture.width), number(Id.PIXEL_HEIGHT, picture.height)
    track = element(Id.TRACK_ENTRY, *labels, element(Id.VIDEO, *size, element(Id.COLOUR, *colour)))
    segment = element(Id.SEGMENT, element(Id.TRACKS, track), element(Id.CLUSTER))
    return element(Id.EBML, element(Id.DOC_TYPE, b"matroska")) + segment

"""Puts HDR10's mastering data into the container, where players and sites look before they decode.

PyAV has no setter for a stream's side data, but it copies that of another stream. So a Matroska header is made that
says nothing else, and FFmpeg reads it.
"""

import io
import struct

import av
from av.bitstream import BitStreamFilterContext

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
# Matroska's names for the elements, in RFC 9559.
_EBML, _DOC_TYPE, _SEGMENT, _CLUSTER = "1A45DFA3", "4282", "18538067", "1F43B675"
_TRACKS, _TRACK_ENTRY, _TRACK_NUMBER, _TRACK_TYPE, _CODEC_ID = "1654AE6B", "AE", "D7", "83", "86"
_VIDEO, _WIDTH, _HEIGHT = "E0", "B0", "BA"
_COLOUR, _MAX_CLL, _MAX_FALL, _MASTERING = "55B0", "55BC", "55BD", "55D0"
# In the order of PictureFormat.mastering_display.
_MASTERING_VALUES = ("55D1", "55D2", "55D3", "55D4", "55D5", "55D6", "55D7", "55D8", "55DA", "55D9")


def can_tag(codec: str) -> bool:
    return av.Codec(codec, "w").canonical_name in _CODEC_IDS


def tag_hdr10(stream: av.VideoStream, picture: PictureFormat) -> None:
    """This resets the stream's other parameters, so it comes before they are set."""
    codec = stream.codec_context.codec
    if (picture.mastering_display or picture.light_level) and can_tag(codec.name):
        with av.open(io.BytesIO(_header(_CODEC_IDS[codec.canonical_name], picture)), "r", "matroska") as template:
            BitStreamFilterContext("null", template.streams.video[0], stream)


def _element(name: str, *content: bytes) -> bytes:
    body = b"".join(content)
    return bytes.fromhex(name) + (0x4000 | len(body)).to_bytes(2) + body


def _header(codec_id: bytes, picture: PictureFormat) -> bytes:
    colour: list[bytes] = []
    if picture.light_level:
        colour += map(_element, (_MAX_CLL, _MAX_FALL), (level.to_bytes(4) for level in picture.light_level))
    if picture.mastering_display:
        values = (struct.pack(">d", value) for value in picture.mastering_display)
        colour.append(_element(_MASTERING, *map(_element, _MASTERING_VALUES, values)))
    labels = _element(_TRACK_NUMBER, b"\1"), _element(_TRACK_TYPE, b"\1"), _element(_CODEC_ID, codec_id)
    size = _element(_WIDTH, picture.width.to_bytes(2)), _element(_HEIGHT, picture.height.to_bytes(2))
    track = _element(_TRACK_ENTRY, *labels, _element(_VIDEO, *size, _element(_COLOUR, *colour)))
    segment = _element(_SEGMENT, _element(_TRACKS, track), _element(_CLUSTER))
    return _element(_EBML, _element(_DOC_TYPE, b"matroska")) + segment

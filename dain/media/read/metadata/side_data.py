"""The colour profile, the 3D and 360° tags and Dolby Vision, from the side data of a video's first frame."""

import re
import struct
import zlib
from collections.abc import Mapping

import av
from av.container import InputContainer
from av.stream import Disposition

from dain.errors import InputError
from dain.media.formats import png
from dain.media.formats.icc import MAX_PROFILE_BYTES
from dain.media.metadata import Projection
from dain.media.planes import FilterChain
from dain.media.read.opening import stream_side_data
from dain.notices import Notices

# By AVStereo3DType: Matroska's mode with the left eye first, and with the right eye first.
_STEREO_MODES = {
    1: ("left_right", "right_left"),
    2: ("top_bottom", "bottom_top"),
    3: ("block_lr", "block_rl"),
    4: ("checkerboard_lr", "checkerboard_rl"),
    5: ("left_right", "right_left"),
    6: ("row_interleaved_lr", "row_interleaved_rl"),
    7: ("col_interleaved_lr", "col_interleaved_rl"),
}
_ANAGLYPH_MODES = ("anaglyph_cyan_red", "anaglyph_green_magenta")  # FFmpeg gives these only as a tag.
_EQUIRECTANGULAR, _CUBEMAP, _TILE, _HALF_EQUIRECTANGULAR, _RECTILINEAR = range(5)  # AVSphericalProjection.
_QUARTER = 2**30  # Bounds count in 2³²nds of the full picture.
# What a Dolby Vision base layer is by itself, by its compatibility id. With 0 it is nothing that players can show.
_BASE_LAYERS = {1: "HDR10", 2: "SDR", 4: "HLG", 6: "HDR10"}
_DOLBY_VISION = "DOVI configuration record"
_RPU_PROFILE_BYTE = 4  # In AVDOVIRpuDataHeader. It is 0 where the base layer is in Dolby's own colour space.


def read_icc_profile(frame: av.VideoFrame) -> bytes | None:
    """PyAV 18 crashes on a profile that has a name, as it frees the name twice. So FFmpeg writes it into a tiny PNG."""
    (tiny,) = FilterChain(frame, [("scale", "2:2"), ("format", "rgb24")]).process(frame)
    encoder = av.Codec("png", "w").create("video")
    encoder.width, encoder.height, encoder.pix_fmt = tiny.width, tiny.height, tiny.format.name
    image = b"".join(map(bytes, [*encoder.encode(tiny), *encoder.encode(None)]))
    body = dict(png.chunks(image)).get(b"iCCP")
    return body and zlib.decompressobj().decompress(body[body.index(b"\0") + 2 :], MAX_PROFILE_BYTES + 1)


def read_stereo_mode(stream: av.VideoStream, side_data: Mapping[str, bytes], notices: Notices) -> str | None:
    if Disposition.multilayer in stream.disposition:
        notices.add("dropped the further layers of the video, such as the second eye's view of a spatial video")
        return None
    if content := side_data.get("STEREO3D"):
        kind, flags = struct.unpack_from("2i", content)
        return _STEREO_MODES[kind][flags & 1] if kind in _STEREO_MODES else None
    return mode if (mode := stream.metadata.get("stereo_mode")) in _ANAGLYPH_MODES else None


def read_projection(side_data: Mapping[str, bytes], notices: Notices) -> Projection | None:
    if not (content := side_data.get("SPHERICAL")):
        return None
    kind, yaw, pitch, roll, left, top, right, bottom, padding = struct.unpack_from("4i5I", content)
    if kind == _CUBEMAP:
        return Projection("cubemap", (yaw, pitch, roll), struct.pack(">3I", 0, 0, padding))
    if kind == _HALF_EQUIRECTANGULAR:
        left = right = _QUARTER
    if kind in (_EQUIRECTANGULAR, _TILE, _HALF_EQUIRECTANGULAR):
        return Projection("equirectangular", (yaw, pitch, roll), struct.pack(">5I", 0, top, bottom, left, right))
    if kind != _RECTILINEAR:
        notices.add("dropped the tag of a fisheye or parametric projection")
    return None


def is_enhancement_layer(container: InputContainer, stream: av.VideoStream) -> bool:
    return "bl flag: 0" in (stream_side_data(container, stream, _DOLBY_VISION) or "")


def check_dynamic_hdr(
    container: InputContainer, stream: av.VideoStream, side_data: Mapping[str, bytes], name: str, notices: Notices
) -> None:
    """Dolby Vision and HDR10+ describe each frame, and new frames have no such data. The base layer goes on alone."""
    if "DYNAMIC_HDR_PLUS" in side_data:
        notices.add("dropped the HDR10+ metadata, which new frames lack; the video goes on as HDR10")
    record = stream_side_data(container, stream, _DOLBY_VISION)
    if record and (found := re.search(r"compatibility id: (\d+)", record)):
        # Before there were such ids, profiles 2, 4 and 7 already had a usual base layer.
        needs_rpu = found[1] == "0" and not re.search(r"profile: [0247],", record)
        base_layer = _BASE_LAYERS.get(int(found[1]), "its base layer")
    elif content := side_data.get("DOVI_METADATA"):
        (header,) = struct.unpack_from("N", content)
        needs_rpu, base_layer = content[header + _RPU_PROFILE_BYTE] == 0, "its base layer"
    else:
        return
    if needs_rpu:
        raise InputError(
            f"{name} is Dolby Vision with no HDR10, HLG or SDR base layer (as in profile 5), so its colours would be"
            " wrong; convert it to HDR10 first"
        )
    notices.add(f"dropped the Dolby Vision metadata, which new frames lack; the video goes on as {base_layer}")

"""Completes the headers of FFmpeg's EXR and DPX images: what the source said of its colour, and each timecode."""

import struct

import numpy as np

from dain.media.formats import dpx, exr
from dain.media.picture import BT2020
from dain.media.timecode import Timecode
from dain.media.write.muxer import OutputPlan

_BT2020_CHROMATICITIES = struct.pack("<8f", 0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
# DPX's codes for the transfer and the primaries, by those of H.273. Its 0 leaves the matter open.
_DPX_CODES = {1: 6, 5: 7, 6: 8}
_DPX_TEXTS = (slice(1664, 1712), slice(1732, 1920))  # Undefined text is zeros, and undefined numbers are all ones.
_FILLED_WORDS = 1


def complete_exr(image: bytes, plan: OutputPlan, timecode: Timecode | None, reel: str | None) -> bytes:
    added: exr.Header = dict(plan.source.image_header) if plan.source.codec_name == "exr" else {}
    if plan.encoding.picture.primaries == BT2020:
        added["chromaticities"] = exr.Attribute("chromaticities", _BT2020_CHROMATICITIES)
    if timecode:
        added["timeCode"] = exr.Attribute("timecode", struct.pack("<2I", timecode.pack(), 0))
    if reel:
        added["reelName"] = exr.Attribute("string", reel.encode(errors="surrogateescape"))
    return exr.with_attributes(image, added)


def complete_dpx(image: bytes, plan: OutputPlan, timecode: Timecode | None, reel: str | None) -> bytes:
    """FFmpeg calls every DPX linear, and writes only the first of its headers."""
    source, picture, written = plan.source, plan.encoding.picture, dpx.read_header(image)
    pixels, bits = image[written["pixels_at"] :], written["bits"]
    fields: dpx.Header = {}
    if picture.layout.alpha and source.picture.layout.depth in (10, 12):
        bits = source.picture.layout.depth
        pixels, fields = _with_fewer_bits(pixels, picture.height, bits), {"bits": bits, "packing": _FILLED_WORDS}
    black, white = (0, 2**bits - 1) if picture.full_range else (16 << bits - 8, 235 << bits - 8)
    fields |= {"black_code": black, "white_code": white}
    fields |= {"transfer": _DPX_CODES.get(picture.transfer, 0), "colorimetry": _DPX_CODES.get(picture.primaries, 0)}
    fields |= dict.fromkeys(("film_rate", "video_rate"), float(plan.encoding.pacing.rate))
    fields |= dict.fromkeys(("pixels_at", "element_at"), dpx.HEADER_BYTES)
    fields |= {"file_bytes": dpx.HEADER_BYTES + len(pixels), "industry_bytes": dpx.HEADER_BYTES - dpx.GENERIC_BYTES}
    fields |= {"timecode": timecode.pack()} if timecode else {}
    fields |= {"device": reel.encode(errors="surrogateescape")} if reel else {}
    if source.codec_name == "dpx":
        is_same_depth = bits == source.picture.layout.depth
        fields |= {name: value for name, value in source.image_header.items() if is_same_depth or "_code" not in name}
    header = bytearray(image[: dpx.GENERIC_BYTES].ljust(dpx.HEADER_BYTES, b"\xff"))
    for text in _DPX_TEXTS:
        header[text] = bytes(text.stop - text.start)
    dpx.set_fields(header, fields)
    return bytes(header) + pixels


def _with_fewer_bits(pixels: bytes, height: int, bits: int) -> bytes:
    """FFmpeg writes alpha only with 8 bits or 16. Each word has one sample of 12 bits, or three of 10, at its top."""
    samples = np.frombuffer(pixels, ">u2").reshape(height, -1) >> (16 - bits)
    if bits == 12:
        return (samples << 4).astype(">u2").tobytes()
    threes = np.pad(samples, ((0, 0), (0, -samples.shape[1] % 3))).astype(np.uint32).reshape(height, -1, 3)
    return (threes[..., 0] << 22 | threes[..., 1] << 12 | threes[..., 2] << 2).astype(">u4").tobytes()

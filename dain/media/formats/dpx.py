"""The fields of a DPX header (SMPTE 268M) that are read, kept or mended."""

import struct
from typing import Any

HEADER_BYTES, GENERIC_BYTES = 2048, 1664  # The headers for film and for television lie between the two.
UNDEFINED = 0xFFFFFFFF

Header = dict[str, Any]

_ORDERS = {b"SDPX": ">", b"XPDS": "<"}
_FIELDS = {
    "pixels_at": (4, "I"),
    "file_bytes": (16, "I"),
    "industry_bytes": (28, "I"),
    "project": (260, "200s"),
    "copyright": (460, "200s"),
    "orientation": (768, "H"),
    "width": (772, "I"),
    "height": (776, "I"),
    "black_code": (784, "I"),
    "black_density": (788, "f"),
    "white_code": (792, "I"),
    "white_density": (796, "f"),
    "descriptor": (800, "B"),
    "transfer": (801, "B"),
    "colorimetry": (802, "B"),
    "bits": (803, "B"),
    "packing": (804, "H"),
    "element_at": (808, "I"),
    "device": (1556, "32s"),  # Grading programs keep the reel's name here.
    "device_serial": (1588, "32s"),
    "film_rate": (1724, "f"),
    "timecode": (1920, "I"),
    "video_rate": (1940, "f"),
    "gamma": (1948, "f"),
}


def read_header(start: bytes) -> Header:
    """Raises ValueError unless these are the first bytes of a DPX file."""
    if (order := _ORDERS.get(start[:4])) is None or len(start) < GENERIC_BYTES:
        raise ValueError("it is not a DPX image")
    (pixels_at,) = struct.unpack_from(f"{order}I", start, 4)
    length = HEADER_BYTES if min(len(start), pixels_at) >= HEADER_BYTES else GENERIC_BYTES
    return {name: struct.unpack_from(order + form, start, at)[0] for name, (at, form) in _FIELDS.items() if at < length}


def set_fields(header: bytearray, fields: Header) -> None:
    order = _ORDERS[bytes(header[:4])]
    for name, value in fields.items():
        at, form = _FIELDS[name]
        struct.pack_into(order + form, header, at, value)

"""The headers of an OpenEXR file. Attributes stay bytes, so that any kind can be passed on."""

import io
import struct
from typing import BinaryIO, NamedTuple

MAGIC = b"\x76\x2f\x31\x01"

_IS_MULTI_PART = 0x1000
_LONGEST_NAME, _LARGEST_VALUE = 255, 2**26
_FLOAT_TYPES = {1: 16, 2: 32}


class Attribute(NamedTuple):
    kind: str
    value: bytes


Header = dict[str, Attribute]


def read_headers(file: BinaryIO) -> list[Header]:
    """The header of each part. Raises ValueError if they are truncated."""
    if file.read(4) != MAGIC:
        raise ValueError("it is not an EXR image")
    is_multi_part, headers = int.from_bytes(file.read(4), "little") & _IS_MULTI_PART, []
    while header := _read_header(file):
        headers.append(header)
        if not is_multi_part:
            break
    return headers


def _read_header(file: BinaryIO) -> Header:
    header = {}
    while name := _read_name(file):
        kind, size = _read_name(file), int.from_bytes(file.read(4), "little")
        header[name] = Attribute(kind, file.read(min(size, _LARGEST_VALUE)))
    return header


def _read_name(file: BinaryIO) -> str:
    name = bytearray()
    while (letter := file.read(1)) != b"\0":
        if not letter or len(name) == _LONGEST_NAME:
            raise ValueError("its header is truncated or damaged")
        name += letter
    return name.decode(errors="surrogateescape")


def channel_bits(header: Header) -> dict[str, int | None]:
    """None for a channel of whole numbers, or one that has fewer samples than pixels."""
    file, bits = io.BytesIO(header["channels"].value), {}
    while name := _read_name(file):
        kind, *sampling = struct.unpack("<i4x2i", file.read(16))
        bits[name] = _FLOAT_TYPES.get(kind) if sampling == [1, 1] else None
    return bits


def window(header: Header, name: str) -> tuple[int, int, int, int]:
    """The left, top, right and bottom edges. The last two are exclusive."""
    left, top, right, bottom = struct.unpack("<4i", header[name].value)
    return left, top, right + 1, bottom + 1


def with_attributes(image: bytes, added: Header) -> bytes:
    """Takes an image of one part. The table that follows its header says where each block lies, so it changes too."""
    file = io.BytesIO(image)
    (header,) = read_headers(file)
    entries = (
        f"{name}\0{kind}\0".encode(errors="surrogateescape") + len(value).to_bytes(4, "little") + value
        for name, (kind, value) in (header | added).items()
    )
    start, table = b"".join([image[:8], *entries, b"\0"]), file.tell()
    (blocks,) = struct.unpack_from("<Q", image, table)
    places = (place + len(start) - table for (place,) in struct.iter_unpack("<Q", image[table:blocks]))
    return b"".join([start, *(place.to_bytes(8, "little") for place in places), image[blocks:]])

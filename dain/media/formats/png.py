"""The chunks of a PNG file."""

import struct
import zlib
from collections.abc import Iterator

SIGNATURE = b"\x89PNG\r\n\x1a\n"


def chunk(name: bytes, body: bytes) -> bytes:
    return b"".join([len(body).to_bytes(4), name, body, zlib.crc32(body, zlib.crc32(name)).to_bytes(4)])


def chunks(image: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and the body of each."""
    at = len(SIGNATURE)
    while at < len(image):
        size, name = struct.unpack_from(">I4s", image, at)
        yield name, image[at + 8 : at + 8 + size]
        at += size + 12

"""The chunks of a PNG file."""

import struct
import zlib
from collections.abc import Callable, Iterator

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_MOST_HEADER_CHUNKS = 1000


def chunk(name: bytes, body: bytes) -> bytes:
    return b"".join([len(body).to_bytes(4), name, body, zlib.crc32(body, zlib.crc32(name)).to_bytes(4)])


def chunks(image: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and the body of each."""
    at = len(SIGNATURE)
    while at < len(image):
        size, name = struct.unpack_from(">I4s", image, at)
        yield name, image[at + 8 : at + 8 + size]
        at += size + 12


def is_animated(peek: Callable[[int], bytes]) -> bool:
    """Whether a stream is an APNG, and not a row of stills. `peek` gives so many of its first bytes."""
    at = len(SIGNATURE)
    for _ in range(_MOST_HEADER_CHUNKS if peek(at) == SIGNATURE else 0):
        header = peek(at + 8)[at:]
        if header[4:] in (b"acTL", b"IDAT", b""):
            return header[4:] == b"acTL"
        at += int.from_bytes(header[:4]) + 12
    return False

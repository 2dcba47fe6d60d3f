"""The chunks of a WebP file. FFmpeg knows only still ones."""

import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

TICK = Fraction(1, 1000)
FILE_HEADER_BYTES = 12

_CHUNK = struct.Struct("<4sI")
_FRAME_HEADER_BYTES, _DURATION_BYTES = 16, slice(12, 15)


def chunk(name: bytes, body: bytes) -> bytes:
    return _CHUNK.pack(name, len(body)) + body + bytes(len(body) % 2)


def chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The name and the body of each whole one, from where the file stands."""
    while len(header := file.read(_CHUNK.size)) == _CHUNK.size:
        name, size = _CHUNK.unpack(header)
        if len(body := file.read(size)) < size:
            return
        yield name, body
        file.read(size % 2)


def frames(file: BinaryIO) -> Iterator[tuple[int, bool]]:
    """Each frame's length in ticks, and whether it is coded losslessly."""
    file.seek(FILE_HEADER_BYTES)
    for name, body in chunks(file):
        if name == b"ANMF":
            yield int.from_bytes(body[_DURATION_BYTES], "little"), body.startswith(b"VP8L", _FRAME_HEADER_BYTES)

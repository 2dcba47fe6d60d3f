"""The chunks of a WebP file. FFmpeg knows only still ones."""

import io
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

TICK = Fraction(1, 1000)
FILE_HEADER_BYTES = 12

_CHUNK = struct.Struct("<4sI")
_FRAME_HEADER_BYTES, _DURATION_BYTES = 16, slice(12, 15)
_IS_ANIMATED, _HAS_ALPHA, _HAS_PROFILE = 0x02, 0x10, 0x20


def chunk(name: bytes, body: bytes) -> bytes:
    return _CHUNK.pack(name, len(body)) + body + bytes(len(body) % 2)


def chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The name and the body of each whole chunk, from the file's position on."""
    while len(header := file.read(_CHUNK.size)) == _CHUNK.size:
        name, size = _CHUNK.unpack(header)
        if len(body := file.read(size)) < size:
            return
        yield name, body
        file.read(size % 2)


def size_fields(size: tuple[int, int]) -> bytes:
    return b"".join((side - 1).to_bytes(3, "little") for side in size)


def header_chunks(size: tuple[int, int], has_alpha: bool, icc_profile: bytes | None, is_animated: bool) -> bytes:
    flags = _IS_ANIMATED * is_animated | _HAS_ALPHA * has_alpha | _HAS_PROFILE * bool(icc_profile)
    header = chunk(b"VP8X", struct.pack("<I", flags) + size_fields(size))
    return header + chunk(b"ICCP", icc_profile) if icc_profile else header


def picture_chunks(still: bytes) -> bytes:
    """All of a still WebP but its headers."""
    parts = chunks(io.BytesIO(still[FILE_HEADER_BYTES:]))
    return b"".join(chunk(name, body) for name, body in parts if name != b"VP8X")


def frames(file: BinaryIO) -> Iterator[tuple[int, bool]]:
    """Each frame's length in ticks, and whether it is coded losslessly."""
    file.seek(FILE_HEADER_BYTES)
    for name, body in chunks(file):
        if name == b"ANMF":
            yield int.from_bytes(body[_DURATION_BYTES], "little"), body.startswith(b"VP8L", _FRAME_HEADER_BYTES)

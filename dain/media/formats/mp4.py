"""The boxes of MP4 and MOV, for the few things that FFmpeg neither reads nor writes."""

import itertools
import os
import struct
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

HEADER_BYTES = 8
VIDEO_FIELDS = 78  # The length of the fields that come before the boxes in a video's sample entry.
MAX_MOVIE_BYTES = 2**30  # A day of video needs about a tenth of this.

_HAS_LONG_SIZE = 1
_DESCRIPTION_FIELDS = 8  # Before the entries in `stsd`.
_SOUND_FIELDS = {0: 28, 1: 44, 2: 64}  # By the version of the entry.


class Box(NamedTuple):
    """Where a box lies in a buffer."""

    name: bytes
    start: int
    end: int

    @property
    def body(self) -> int:
        return self.start + HEADER_BYTES


def box(name: bytes, *content: bytes) -> bytes:
    body = b"".join(content)
    return (HEADER_BYTES + len(body)).to_bytes(4) + name + body


def full_box(name: bytes, *content: bytes) -> bytes:
    """One that begins with a version and flags, here all zero."""
    return box(name, bytes(4), *content)


def children(buffer: bytes | bytearray, parent: Box, skip: int = 0) -> Iterator[Box]:
    """`skip` is the length of the fields that come before them."""
    start = parent.body + skip
    while HEADER_BYTES <= (size := int.from_bytes(buffer[start : start + 4])) <= parent.end - start:
        yield Box(bytes(buffer[start + 4 : start + HEADER_BYTES]), start, start + size)
        start += size


def descend(buffer: bytes | bytearray, parent: Box, *names: bytes) -> list[Box]:
    """The box at each step of this path, or none at all if a step is missing."""
    path = [parent]
    for name in names:
        if (found := next((child for child in children(buffer, path[-1]) if child.name == name), None)) is None:
            return []
        path.append(found)
    return path[1:]


def replaced(buffer: bytes | bytearray, path: Sequence[Box], new: bytes) -> bytes:
    """The first box of `path`, with `new` in place of the last."""
    for parent, child in reversed(list(itertools.pairwise(path))):
        new = box(parent.name, bytes(buffer[parent.body : child.start]), new, bytes(buffer[child.end : parent.end]))
    return new


def tracks(movie: bytes | bytearray) -> list[Box]:
    return [child for child in children(movie, Box(b"moov", 0, len(movie))) if child.name == b"trak"]


def tracks_by_id(movie: bytes) -> dict[int, Box]:
    return {_after_dates(movie, header): track for track in tracks(movie) for header in descend(movie, track, b"tkhd")}


def sample_entry(movie: bytes | bytearray, track: Box) -> list[Box]:
    """The path from `mdia` to the entry that describes a track's codec, or none at all."""
    path = descend(movie, track, b"mdia", b"minf", b"stbl", b"stsd")
    entry = next(children(movie, path[-1], _DESCRIPTION_FIELDS), None) if path else None
    return [*path, entry] if entry else []


def edits(movie: bytes, track: Box) -> list[tuple[Fraction, int, Fraction]]:
    """Each edit's seconds, its start in the track's own ticks, and its speed. Empty for a movie in fragments."""
    root = Box(b"moov", 0, len(movie))
    header, found = descend(movie, root, b"mvhd"), descend(movie, track, b"edts", b"elst")[-1:]
    if not header or not found or descend(movie, root, b"mvex"):
        return []
    scale, body = _after_dates(movie, header[0]), movie[found[0].body : found[0].end]
    entry = struct.Struct(">Qqi" if body.startswith(b"\1") else ">Iii")
    count = min(int.from_bytes(body[4:8]), (len(body) - 8) // entry.size) if scale else 0
    entries = (entry.unpack_from(body, 8 + number * entry.size) for number in range(count))
    return [(Fraction(length, scale), start, Fraction(rate, 2**16)) for length, start, rate in entries]


def _after_dates(movie: bytes, header: Box) -> int:
    """A movie's ticks in a second, or a track's id. Version 1 has longer dates."""
    fields = movie[header.body : header.end]
    return int.from_bytes(fields[20:24] if fields.startswith(b"\1") else fields[12:16])


def find_track(path: Path, id: int) -> tuple[bytes, Box | None]:
    """The bytes of a file's `moov` box, and the track with this id in them."""
    with path.open("rb") as file:
        _, movie = read_movie(file)
    return movie, tracks_by_id(movie).get(id)


def sound_fields(movie: bytes | bytearray, entry: Box) -> int:
    """The length of the fields that come before the boxes in a sound track's sample entry."""
    return _SOUND_FIELDS.get(int.from_bytes(movie[entry.body + 8 : entry.body + 10]), _SOUND_FIELDS[0])


def top_level(file: BinaryIO, start: int = 0) -> Iterator[Box]:
    """The boxes of a file, from this offset on. The last may end beyond a file that is cut off."""
    file_end = file.seek(0, os.SEEK_END)
    while start + HEADER_BYTES <= file_end:
        file.seek(start)
        header = file.read(2 * HEADER_BYTES)
        size = int.from_bytes(header[:4])
        size = int.from_bytes(header[HEADER_BYTES:]) if size == _HAS_LONG_SIZE else size or file_end - start
        if size < HEADER_BYTES:
            break
        yield Box(header[4:HEADER_BYTES], start, start + size)
        start += size


def read_movie(file: BinaryIO) -> tuple[int, bytes]:
    """The offset and the bytes of the `moov` box, which are empty if there is none."""
    file_end = file.seek(0, os.SEEK_END)
    for name, start, end in top_level(file):
        if name == b"moov" and end <= min(start + MAX_MOVIE_BYTES, file_end):
            file.seek(start)
            return start, file.read(end - start)
    return 0, b""

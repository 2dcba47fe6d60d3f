"""Matroska's elements, as RFC 8794 and RFC 9559 define them, for the few things that PyAV cannot read or set."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

_SIZE_BYTES = 4


class Id(IntEnum):
    EBML, DOC_TYPE, VOID, CRC_32 = 0x1A45DFA3, 0x4282, 0xEC, 0xBF
    SEGMENT, TRACKS, CLUSTER = 0x18538067, 0x1654AE6B, 0x1F43B675
    TRACK_ENTRY, TRACK_NUMBER, TRACK_TYPE, NAME, CODEC_ID = 0xAE, 0xD7, 0x83, 0x536E, 0x86
    VIDEO, PIXEL_WIDTH, PIXEL_HEIGHT = 0xE0, 0xB0, 0xBA
    DISPLAY_WIDTH, DISPLAY_HEIGHT, DISPLAY_UNIT = 0x54B0, 0x54BA, 0x54B2
    PROJECTION, PROJECTION_TYPE, PROJECTION_PRIVATE = 0x7670, 0x7671, 0x7672
    POSE_YAW, POSE_PITCH, POSE_ROLL = 0x7673, 0x7674, 0x7675
    COLOUR, MAX_CLL, MAX_FALL, MASTERING = 0x55B0, 0x55BC, 0x55BD, 0x55D0
    LANGUAGE_BCP_47 = 0x22B59D
    SEEK_HEAD, SEEK, SEEK_ID, SEEK_POSITION = 0x114D9B74, 0x4DBB, 0x53AB, 0x53AC
    CHAPTERS, EDITION, EDITION_IS_DEFAULT, EDITION_IS_ORDERED = 0x1043A770, 0x45B9, 0x45DB, 0x45DD
    CHAPTER, CHAPTER_UID, CHAPTER_START, CHAPTER_END = 0xB6, 0x73C4, 0x91, 0x92
    CHAPTER_IS_HIDDEN, CHAPTER_IS_ENABLED, CHAPTER_DISPLAY, CHAPTER_TITLE = 0x98, 0x4598, 0x80, 0x85


class Element(NamedTuple):
    """Where an element lies in a buffer. The buffer may end before the element does."""

    id: int
    start: int
    body: int
    end: int


def element(id: int, *content: bytes) -> bytes:
    body = b"".join(content)
    return id.to_bytes((id.bit_length() + 7) // 8) + (1 << 7 * _SIZE_BYTES | len(body)).to_bytes(_SIZE_BYTES) + body


def number(id: int, value: int) -> bytes:
    return element(id, value.to_bytes(4))


def void(length: int) -> bytes:
    return element(Id.VOID, bytes(length - len(element(Id.VOID))))


def children(buffer: memoryview, start: int, end: int) -> Iterator[Element]:
    """The leading zeros of an id, and of a size, tell its length."""
    while start + 1 < min(end, len(buffer)):
        size_at = start + 9 - buffer[start].bit_length()
        if size_at >= len(buffer):
            return
        size_bytes = 9 - buffer[size_at].bit_length()
        body = size_at + size_bytes
        size = int.from_bytes(buffer[size_at:body]) & ~(1 << 7 * size_bytes)
        yield Element(int.from_bytes(buffer[start:size_at]), start, body, body + size)
        start = body + size


def child(buffer: memoryview, parent: Element, id: int) -> Element | None:
    return next((found for found in children(buffer, parent.body, parent.end) if found.id == id), None)

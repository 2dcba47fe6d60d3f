"""MXF's ancillary data (SMPTE 436M). Each frame has a list of packets, of which FFmpeg knows only the captions."""

import struct
from collections.abc import Iterator, Sequence

CODEC = "smpte_436m_anc"

_HEADER = struct.Struct(">6xII")  # After a packet's line and coding: the count and the size of its samples.
_COUNT_BYTES = 2
# The identifiers that a packet starts with.
_CAPTIONS, _TIMECODE = b"\x61\x01", b"\x60\x60"


def packets(frame: bytes) -> Iterator[bytes]:
    at = _COUNT_BYTES
    for _ in range(int.from_bytes(frame[:_COUNT_BYTES])):
        if at + _HEADER.size > len(frame):
            return
        count, size = _HEADER.unpack_from(frame, at)
        start, at = at, at + _HEADER.size + count * size
        if at <= len(frame):
            yield frame[start:at]


def other_packets(frame: bytes) -> list[bytes]:
    """Such as teletext, cues and aspect flags. Captions and timecode count frames, so they must be written anew."""
    return [packet for packet in packets(frame) if not packet.startswith((_CAPTIONS, _TIMECODE), _HEADER.size)]


def frame_of(packets: Sequence[bytes]) -> bytes:
    return len(packets).to_bytes(_COUNT_BYTES) + b"".join(packets)

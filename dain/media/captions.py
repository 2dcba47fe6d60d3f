"""Closed captions (CEA-608 and CEA-708), as the `cc_data` of ATSC A/53: triplets of a type byte and two data bytes."""

import array
import bisect
from collections.abc import Iterator
from fractions import Fraction

A53_PREFIX = b"GA94\x03"  # Then come the count of triplets, a reserved byte and the triplets.
T35_PREFIX = b"\xb5\x00\x31"  # H.264, HEVC and AV1 put this before it.
TRIPLET_BYTES = 3
FIELD_1, FIELD_2 = 0, 1  # The types of CEA-608. The other two are CEA-708's.
ERASE_SCREEN = b"\xfc\x94\x2c"

_IS_VALID = 0x04


def triplets(cc_data: bytes) -> Iterator[bytes]:
    return (cc_data[at : at + TRIPLET_BYTES] for at in range(0, len(cc_data) - 2, TRIPLET_BYTES))


def type_of(triplet: bytes) -> int:
    return triplet[0] & 3


def is_padding(triplet: bytes) -> bool:
    return type_of(triplet) in (FIELD_1, FIELD_2) and not (triplet[1] | triplet[2]) & 0x7F


class CaptionLog:
    """Each frame's `cc_data`, in the order of showing. A pipe's decoder adds to it while the muxer reads it."""

    def __init__(self) -> None:
        self.times = array.array("d")  # On the source's clock.
        self.cc_data: list[bytes] = []
        self.types: set[int] = set()  # Those that carry more than padding.
        self._shared: dict[bytes, bytes] = {}  # Most frames hold the same padding.

    def add(self, time: Fraction, cc_data: bytes) -> None:
        if valid := [triplet for triplet in triplets(cc_data) if triplet[0] & _IS_VALID]:
            types, content = {type_of(triplet) for triplet in valid if not is_padding(triplet)}, b"".join(valid)
            self.types |= types
            self.cc_data.append(content if types else self._shared.setdefault(content, content))
            self.times.append(float(time))

    def index(self, time: Fraction) -> int:
        """The index of the first entry at or after `time`."""
        return bisect.bisect_left(self.times, float(time))

    def between(self, start: Fraction, end: Fraction) -> bytes:
        return b"".join(self.cc_data[self.index(start) : self.index(end)])

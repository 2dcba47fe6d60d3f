"""The times that MPEG-4 Part 2 video (DivX, Xvid) states in its own headers, as ISO/IEC 14496-2 lays them out."""

import re
from fractions import Fraction
from typing import NamedTuple

_HEADER = re.compile(rb"\x00\x00\x01([\x20-\x2f\xb3\xb6])")  # Of a layer, a group or a picture.
_GROUP, _PICTURE = b"\xb3", b"\xb6"
_LONGEST_HEADER = 64  # In bytes, as far as it is read. A picture's takes one bit for each second since the last.
_B_FRAME, _STATED_ASPECT, _BUFFER_BITS = 2, 15, 79


class Picture(NamedTuple):
    seconds: Fraction
    is_b_frame: bool


class _Bits:
    """Zeros follow the last byte."""

    def __init__(self, content: memoryview) -> None:
        self._value, self._left = int.from_bytes(content), 8 * len(content)

    def read(self, count: int) -> int:
        self._left -= count
        return self._value >> self._left & (1 << count) - 1 if self._left >= 0 else 0


class PictureClock:
    """Takes frames in the order of decoding. If it starts within a stream, its times may be off by whole seconds."""

    def __init__(self, extradata: bytes) -> None:
        self._ticks_per_second = 0
        self._second = self._second_before = 0  # Of the last two frames that were no B-frames.
        self.read(memoryview(extradata))

    def read(self, frame: memoryview) -> Picture | None:
        for header in _HEADER.finditer(frame):
            bits = _Bits(frame[header.end() : header.end() + _LONGEST_HEADER])
            if header[1] == _PICTURE:
                return self._picture(bits) if self._ticks_per_second else None
            if header[1] == _GROUP:
                hours, minutes, _, seconds = map(bits.read, (5, 6, 1, 6))
                self._second = (60 * hours + minutes) * 60 + seconds
            else:
                self._ticks_per_second = _ticks_per_second(bits)
        return None

    def _picture(self, bits: _Bits) -> Picture:
        is_b_frame = bits.read(2) == _B_FRAME
        if not is_b_frame:
            self._second_before = self._second
        second = self._second_before
        while bits.read(1):
            second += 1
        if not is_b_frame:
            self._second = second
        bits.read(1)
        tick = bits.read(max(1, (self._ticks_per_second - 1).bit_length()))
        return Picture(second + Fraction(tick, self._ticks_per_second), is_b_frame)


def _ticks_per_second(layer: _Bits) -> int:
    layer.read(1 + 8)  # Random access, and the kind of object.
    if layer.read(1):
        layer.read(4 + 3)  # Version and priority.
    if layer.read(4) == _STATED_ASPECT:
        layer.read(8 + 8)
    if layer.read(1):
        layer.read(2 + 1)  # Chroma format and low delay.
        if layer.read(1):
            layer.read(_BUFFER_BITS)
    layer.read(2 + 1)  # The shape, and a marker.
    return layer.read(16)

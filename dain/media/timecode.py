"""SMPTE timecode: a name for each frame, by the hour, minute and second of a day."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction

_NTSC = Fraction(1000, 1001)
_DIGIT_BITS, _DROP_BIT = 0x3F7F7F3F, 0x40
_MINUTES_IN_A_DAY = 24 * 60
_RATE_TOLERANCE = Fraction(1, 200)  # A phone's average rate is a little off the one that its timecode counts.


def _is_ntsc(rate: Fraction) -> bool:
    return abs(rate - round(rate) * _NTSC) < abs(rate - round(rate))


def counted_rate(rate: Fraction) -> int | None:
    """How many frames a timecode counts in each of its seconds. None for a rate such as 62.5."""
    whole = round(rate)
    return whole if whole and abs(rate - whole) <= whole * _RATE_TOLERANCE else None


@dataclass(frozen=True)
class Timecode:
    """`drops` means drop-frame: nine minutes in ten skip their first numbers, to keep 29.97 in step with the clock."""

    frames: Fraction  # Since midnight. A moment between two frames has a fraction.
    per_second: int
    drops: bool = False

    @classmethod
    def parse(cls, text: str, per_second: int) -> "Timecode | None":
        found = re.fullmatch(r"([0-9]{1,2})[:;]([0-5][0-9])[:;]([0-5][0-9])([:;.,])([0-9]{1,4})", text.strip())
        if not found or int(found[5]) >= per_second:
            return None
        minutes = int(found[1]) * 60 + int(found[2])
        return cls._of(minutes, int(found[3]), Fraction(found[5]), per_second, found[4] != ":")

    @classmethod
    def unpack(cls, word: int, rate: Fraction) -> "Timecode | None":
        """From SMPTE 12M's word, which has a decimal digit in each half of a byte, and flags between them."""
        hours, minutes, seconds, frame = (f"{byte:02x}" for byte in (word & _DIGIT_BITS).to_bytes(4))
        return cls.parse(f"{hours}:{minutes}:{seconds}{';' if word & _DROP_BIT else ':'}{frame}", max(1, round(rate)))

    def pack(self) -> int:
        """As SMPTE 12M's 32-bit word, which counts at most 30 frames a second."""
        return int(re.sub("[:;]", "", str(self)), 16) | _DROP_BIT * self.drops

    @classmethod
    def _of(cls, minutes: int, seconds: int, frame: Fraction, per_second: int, drops: bool) -> "Timecode":
        midnight = cls(Fraction(0), per_second, drops and per_second % 30 == 0)
        return replace(midnight, frames=midnight._frames_before(minutes) + seconds * per_second + frame)

    def _frames_before(self, minutes: int) -> int:
        """The frames since midnight at frame number 0 of this minute, even if drop-frame skips that number."""
        return minutes * 60 * self.per_second - self._dropped * (minutes - minutes // 10)

    @property
    def _dropped(self) -> int:
        return self.per_second // 15 if self.drops else 0

    @property
    def fields(self) -> tuple[int, int, Fraction]:
        """The minute of the day, its second, and that second's frame."""
        tens, rest = divmod(self.frames % self._frames_before(_MINUTES_IN_A_DAY), self._frames_before(10))
        minute = max(0, (rest - self._dropped) // (60 * self.per_second - self._dropped))
        return (10 * tens + minute, *divmod(rest - self._frames_before(minute), self.per_second))

    def __str__(self) -> str:
        minutes, seconds, frame = self.fields
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{';' if self.drops else ':'}{math.floor(frame):02}"

    def after(self, seconds: Fraction, rate: Fraction) -> "Timecode":
        """The timecode `seconds` later, at `rate`. At 23.976, a second of timecode lasts a little over a second."""
        pace = _NTSC if self.drops or (counted_rate(rate) and _is_ntsc(rate)) else 1
        return replace(self, frames=self.frames + seconds * self.per_second * pace)

    def at_rate(self, rate: Fraction) -> "Timecode | None":
        """The same hour, minute and second, and the same share of that second. None if no timecode counts the rate."""
        if (per_second := counted_rate(rate)) is None:
            return None
        minutes, seconds, frame = self.fields
        # Times that were rounded may fall just short of their frame.
        frame = Fraction(math.floor(frame * per_second / self.per_second + Fraction(1, 20)))
        return self._of(minutes, seconds, frame, per_second, self.drops and _is_ntsc(rate))

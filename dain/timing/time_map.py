"""Source time to output time and back. Pictures, sound, subtitles and chapters all follow one such map."""

import bisect
import functools
import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

# Pairs of a time in seconds and the speed there, with rising times. A speed of 1/4 is four times as slow.
Ramp = tuple[tuple[Fraction, Fraction], ...]

_ROUNDING_STEPS = 2**256  # In a second.


class _Piece(NamedTuple):
    """A stretch of the source over which the speed changes evenly. Only a changing speed needs inexact arithmetic."""

    source_start: Fraction
    output_start: Fraction
    speed: Fraction
    slope: Fraction  # The change of speed in a second of the source.

    def output_time(self, source_time: Fraction) -> Fraction:
        steady = (source_time - self.source_start) / self.speed
        return self.output_start + (Fraction(math.log1p(self.slope * steady)) / self.slope if self.slope else steady)

    def source_time(self, output_time: Fraction) -> Fraction:
        elapsed = output_time - self.output_start
        steady = Fraction(math.expm1(self.slope * elapsed)) / self.slope if self.slope else elapsed
        return self.source_start + steady * self.speed


@dataclass(frozen=True)
class TimeMap:
    """The speed is linear between the points of `speeds`, and constant beyond them. `origin` becomes output time 0."""

    origin: Fraction
    speeds: Ramp

    @classmethod
    def steady(cls, origin: Fraction, slow: Fraction = Fraction(1)) -> "TimeMap":
        return cls(origin, ((origin, 1 / slow),))

    @functools.cached_property
    def slow(self) -> Fraction | None:
        """How many times as long everything lasts, or None if that varies."""
        distinct = {speed for _, speed in self.speeds}
        return 1 / distinct.pop() if len(distinct) == 1 else None

    @functools.cached_property
    def _changes_nothing(self) -> bool:
        """Whether output time equals source time.

        That case is usual, and skips fraction arithmetic that holds up a GPU.
        """
        return self.slow == 1 and not self.origin

    @functools.cached_property
    def slowest(self) -> Fraction:
        """The largest slow-motion factor anywhere in the map."""
        return 1 / min(speed for _, speed in self.speeds)

    @functools.cached_property
    def top_speed(self) -> Fraction:
        return max(speed for _, speed in self.speeds)

    def output_time(self, source_time: Fraction) -> Fraction:
        if self._changes_nothing:
            return source_time
        if self.slow:
            return (source_time - self.origin) * self.slow
        return self._since_first_point(source_time) - self._origin_since_first_point

    def source_time(self, output_time: Fraction) -> Fraction:
        if self._changes_nothing:
            return output_time
        if self.slow:
            return self.origin + output_time / self.slow
        time = output_time + self._origin_since_first_point
        index = bisect.bisect_right(self._pieces, time, lo=1, key=lambda piece: piece.output_start) - 1
        return self._pieces[index].source_time(time)

    def _since_first_point(self, source_time: Fraction) -> Fraction:
        index = bisect.bisect_right(self._pieces, source_time, lo=1, key=lambda piece: piece.source_start) - 1
        return self._pieces[index].output_time(source_time)

    @functools.cached_property
    def _origin_since_first_point(self) -> Fraction:
        return self._since_first_point(self.origin)

    @functools.cached_property
    def _pieces(self) -> list[_Piece]:
        """The map in pieces, split at its points. The first and the last piece extend without end."""
        first_time, first_speed = self.speeds[0]
        pieces, elapsed = [_Piece(first_time, Fraction(0), first_speed, Fraction(0))], Fraction(0)
        for (start, speed), (end, next_speed) in itertools.pairwise(self.speeds):
            pieces.append(_Piece(start, elapsed, speed, (next_speed - speed) / (end - start)))
            elapsed = pieces[-1].output_time(end)
            # An exact sum gets longer with each point, so its memory would grow with the square of their count.
            if elapsed.denominator > _ROUNDING_STEPS**2:
                elapsed = Fraction(round(elapsed * _ROUNDING_STEPS), _ROUNDING_STEPS)
        last_time, last_speed = self.speeds[-1]
        return [*pieces, _Piece(last_time, elapsed, last_speed, Fraction(0))]

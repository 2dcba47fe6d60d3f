"""Turns a stream's ticks into exact times."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dain.options import MAX_RATE

_MILLISECOND = Fraction(1, 1000)
_COMMON_RATES = [Fraction(rate * 1000, scale) for rate in (24, 30, 60, 48, 120) for scale in (1000, 1001)]


@dataclass(frozen=True)
class Clock:
    """With `snaps`, times that rounding moved go back to their steady rate: 0, 42, 83 ms mean 24000/1001."""

    time_base: Fraction
    first_tick: int
    rate: Fraction
    snaps: bool
    constant: bool

    @property
    def tolerance(self) -> Fraction:
        # Any container may hold times that once went through Matroska's milliseconds.
        return min(max(self.time_base, _MILLISECOND), 1 / (3 * self.rate))

    def seconds(self, tick: int) -> Fraction:
        time = int(tick) * self.time_base
        if self.snaps:
            first = self.first_tick * self.time_base
            steady = first + round((time - first) * self.rate) / self.rate
            if abs(steady - time) <= self.tolerance:
                return steady
        return time


def plausible_rates(*rates: Fraction | None) -> list[Fraction]:
    return [rate for rate in rates if rate and 0 < rate <= MAX_RATE]


def fit_clock(ticks: np.ndarray, end_tick: int | None, time_base: Fraction, stated: list[Fraction]) -> Clock:
    """The steady rate that explains all these rising ticks, if there is one. A longer last frame is not steady."""
    first = int(ticks[0])
    elapsed = (ticks - first) * float(time_base)
    average = stated[0] if stated else Fraction(25)
    if len(ticks) > 1:
        average = (len(ticks) - 1) / ((int(ticks[-1]) - first) * time_base)
    # A short clip fits many rates. The simple ones that it states are the likeliest.
    simple = [rate for rate in stated if rate.denominator in (1, 1001)]
    for rate in [*simple, *_COMMON_RATES, Fraction(max(1, round(average))), *stated, average]:
        clock = Clock(time_base, first, rate, snaps=True, constant=True)
        # Rounding moves the first frame and any other by half a tick each. A whole tick is a real step.
        if np.abs(elapsed - np.arange(len(ticks)) / float(rate)).max() < float(clock.tolerance) * 0.999:
            overhang = 0 if end_tick is None else (end_tick - first) * time_base - len(ticks) / rate
            return Clock(time_base, first, rate, snaps=True, constant=overhang <= 2 * clock.tolerance)
    return Clock(time_base, first, max(average.limit_denominator(1001), _MILLISECOND), snaps=False, constant=False)

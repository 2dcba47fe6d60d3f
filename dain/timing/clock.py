"""Turns a stream's ticks into exact times."""

import functools
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dain.options import MAX_RATE

_MILLISECOND = Fraction(1, 1000)
_COMMON_RATES = [Fraction(rate * 1000, scale) for rate in (24, 30, 60, 48, 120) for scale in (1000, 1001)]
_SHORTEST_STILL, _STEPS_IN_A_STILL = Fraction(1), 8
_STEPS_IN_A_PAUSE, _SHARE_IN_MOTION = 4, 0.9
_FASTEST_PLAIN_RATE = 240
NTSC_FIELD = Fraction(1001, 60000)
_NTSC_FIELD_SECONDS = float(NTSC_FIELD)
_FILM_RATE, _NTSC_RATE = Fraction(24000, 1001), Fraction(30000, 1001)


@dataclass(frozen=True)
class Clock:
    """Converts a stream's ticks to seconds.

    With `snaps`, it undoes the rounding of a steady rate: 0, 42 and 83 ms become exact frames at 24000/1001.
    """

    time_base: Fraction
    first_tick: int
    rate: Fraction
    snaps: bool
    constant: bool
    # Where the rate varies, `rate` is an average that stills pull down. These two leave the stills out.
    rate_in_motion: Fraction | None = None
    shortest_step: Fraction | None = None
    pulldown_rate: Fraction | None = None  # The stated rate of film whose frames last two and three fields by turns.
    delay: int = 0  # In ticks, which is added to every time.

    @property
    def moving_rate(self) -> Fraction:
        return self.rate_in_motion or self.rate

    @property
    def still(self) -> Fraction:
        """A frame that shows for longer than this is a still, and not the start of slow motion."""
        return max(_SHORTEST_STILL, _STEPS_IN_A_STILL / self.moving_rate)

    @functools.cached_property
    def tolerance(self) -> Fraction:
        # Any container may hold times that once went through Matroska's milliseconds.
        return min(max(self.time_base, _MILLISECOND), 1 / (3 * self.rate))

    def seconds(self, tick: int) -> Fraction:
        tick, first_tick = int(tick) + self.delay, self.first_tick + self.delay
        if self.snaps:
            frames, remainder = divmod((tick - first_tick) * self._pace.numerator, self._pace.denominator)
            if remainder:
                time, first = tick * self.time_base, first_tick * self.time_base
                steady = first + round(frames + Fraction(remainder, self._pace.denominator)) / self.rate
                return steady if abs(steady - time) <= self.tolerance else time
        return Fraction(tick * self.time_base.numerator, self.time_base.denominator)

    @functools.cached_property
    def _pace(self) -> Fraction:
        """Frames for each tick."""
        return self.time_base * self.rate


def plausible_rates(*rates: Fraction | None) -> list[Fraction]:
    return [rate for rate in rates if rate and 0 < rate <= MAX_RATE]


def fit_clock(ticks: np.ndarray, end_tick: int | None, time_base: Fraction, stated: list[Fraction]) -> Clock:
    """The steady rate that explains all these rising ticks, if there is one. A longer last frame is not steady."""
    first = int(ticks[0])
    elapsed = (ticks - first) * float(time_base)
    last_length = None if end_tick is None else (end_tick - int(ticks[-1])) * time_base
    if len(ticks) == 1:  # FFmpeg's last guess is the time base, so a high rate must agree with the frame's length.
        length_allows = 2 / last_length if last_length and last_length > _MILLISECOND else 0
        stated = [rate for rate in stated if rate <= max(_FASTEST_PLAIN_RATE, length_allows)]
    average = stated[0] if stated else Fraction(25)
    if len(ticks) > 1:
        average = (len(ticks) - 1) / ((int(ticks[-1]) - first) * time_base)
    # A short clip fits many rates. The simple ones that it states are the likeliest.
    simple = [rate for rate in stated if rate.denominator in (1, 1001)]
    candidates = [*simple, *_COMMON_RATES, Fraction(max(1, round(average))), *stated, average]
    steps = np.diff(ticks)
    # Slides that change at a steady pace are stills, if the last frame shows how long an ordinary one lasts.
    shortest = int(steps.min()) * time_base if len(steps) else Fraction(0)
    if last_length and last_length * _FASTEST_PLAIN_RATE >= 1 and shortest > max(_SHORTEST_STILL, 16 * last_length):
        return Clock(time_base, first, _rounded(average), snaps=False, constant=False, rate_in_motion=1 / last_length)
    for rate in candidates:
        clock = Clock(time_base, first, rate, snaps=True, constant=True)
        # Rounding moves the first frame and any other by half a tick each. A whole tick is a real step.
        if np.abs(elapsed - np.arange(len(ticks)) / float(rate)).max() < float(clock.tolerance) * 0.999:
            overhang = 0 if end_tick is None else (end_tick - first) * time_base - len(ticks) / rate
            return Clock(time_base, first, rate, snaps=True, constant=overhang <= 2 * clock.tolerance)
    moving = _moving_rate(steps, time_base, [*simple, *_COMMON_RATES])
    rate = _rounded(average)
    clock = Clock(time_base, first, rate, snaps=False, constant=False, rate_in_motion=moving, shortest_step=shortest)
    if _is_pulldown(steps * float(time_base)):
        return replace(clock, pulldown_rate=_FILM_RATE if stated[:1] == [_FILM_RATE] else _NTSC_RATE)
    return clock


def ntsc_fields(seconds: Fraction) -> int | None:
    """How many fields last that long, to within a millisecond."""
    length = float(seconds)
    count = round(length / _NTSC_FIELD_SECONDS)
    return count if abs(length - count * _NTSC_FIELD_SECONDS) < 0.001 else None


def _is_pulldown(steps: np.ndarray) -> bool:
    """Whether nearly all these seconds are two or three fields, and a good part of them take turns."""
    two, three = (np.abs(steps - float(count * NTSC_FIELD)) < 0.001 for count in (2, 3))
    turns = two[:-3] & three[1:-2] & two[2:-1] & three[3:]
    return bool((two | three).mean() > 0.9 and turns.sum() > len(steps) / 20)


def _rounded(rate: Fraction) -> Fraction:
    return max(rate.limit_denominator(1001), _MILLISECOND)


def _moving_rate(steps: np.ndarray, time_base: Fraction, likely: list[Fraction]) -> Fraction | None:
    """The rate between the pauses. None if they are short and few, as where a phone drops frames."""
    moving = steps[steps <= _STEPS_IN_A_PAUSE * np.quantile(steps, 0.5, method="lower")]
    has_still = int(steps.max()) * time_base > _SHORTEST_STILL
    if len(moving) == len(steps) or (not has_still and moving.sum() > _SHARE_IN_MOTION * steps.sum()):
        return None
    average = len(moving) / (int(moving.sum()) * time_base)
    rounding = float(max(time_base, _MILLISECOND))
    fitting = [rate for rate in likely if np.abs(moving * float(time_base) - float(1 / rate)).max() < rounding]
    return fitting[0] if fitting else _rounded(average)

"""Tells real gaps and overlaps in a sound track from timestamps that only wander, as those of WMV and FLV do."""

import collections
from collections.abc import Iterator
from fractions import Fraction

import av

# In seconds. A shift is the distance between a frame's timestamp and the time that counting samples gives it.
_SMALLEST_SHIFT = Fraction(1, 100)
_WIDEST_JITTER = Fraction(1, 10)
_CERTAIN_SHIFT = Fraction(1, 4)
_LOOKAHEAD = 3
DRIFT_STEP = Fraction(3, 1000)  # A shift that grows by less than this in a frame is the drift of a recorder's clock.

TimedSound = tuple[av.AudioFrame, Fraction | None]


def frame_length(frame: av.AudioFrame) -> Fraction:
    return Fraction(frame.samples, frame.sample_rate)


class JitterFilter:
    """Passes frames on in order. A frame comes with its time after a gap or an overlap, and otherwise with None.

    Shifted frames are held back. If the timestamps return to the count of samples, the shift was jitter. Drift is
    spread over the held frames, in steps that a resampler can follow.
    """

    def __init__(self) -> None:
        self._held: collections.deque[TimedSound] = collections.deque()
        self._held_length = Fraction(0)
        self._counted: Fraction | None = None  # Where the frames that were passed on end.
        self._tolerance = _SMALLEST_SHIFT
        self._widest_held = self._last_shift = Fraction(0)
        self._is_drifting = False

    @property
    def has_started(self) -> bool:
        return self._counted is not None

    def push(self, frame: av.AudioFrame, time: Fraction | None) -> Iterator[TimedSound]:
        """The first frame must have a time."""
        if self._counted is None:
            assert time is not None
            self._counted = time + frame_length(frame)
            yield frame, time
            return
        shift = None if time is None else abs(time - self._counted - self._held_length)
        if shift is not None:
            is_gradual, self._last_shift = abs(shift - self._last_shift) < DRIFT_STEP, shift
            self._is_drifting = is_gradual and (self._is_drifting or not self._held)
        self._held.append((frame, time))
        self._held_length += frame_length(frame)
        if shift is None and len(self._held) == 1:
            yield self._release(None)
        elif shift is not None and shift <= self._tolerance:
            if not self._is_drifting:
                self._tolerance = max(self._tolerance, min(self._widest_held + _SMALLEST_SHIFT, _WIDEST_JITTER))
            while self._held:
                yield self._release(None)
        elif (shift or 0) > _CERTAIN_SHIFT or self._held_length > _LOOKAHEAD:
            yield from self.flush()
        else:
            self._widest_held = max(self._widest_held, shift or Fraction(0))

    def flush(self) -> Iterator[TimedSound]:
        """Releases the held frames, and treats their shifts as real gaps or overlaps."""
        step = self._drift_in_each_frame()
        while self._held:
            assert self._counted is not None
            time = self._held[0][1]
            if step:
                yield self._release(self._counted + step)
            else:
                yield self._release(time if time is not None and abs(time - self._counted) > self._tolerance else None)
            self._last_shift = Fraction(0)

    def _drift_in_each_frame(self) -> Fraction:
        if not self._is_drifting or not self._held or self._counted is None:
            return Fraction(0)
        frame, time = self._held[-1]
        shift = Fraction(0) if time is None else time + frame_length(frame) - self._counted - self._held_length
        # Rounded to microseconds, so that the sum of many steps keeps a small denominator.
        return round(shift / len(self._held), 6)

    def _release(self, time: Fraction | None) -> TimedSound:
        assert self._counted is not None
        frame, _ = self._held.popleft()
        self._held_length -= frame_length(frame)
        self._counted = (self._counted if time is None else time) + frame_length(frame)
        self._widest_held = Fraction(0)
        return frame, time

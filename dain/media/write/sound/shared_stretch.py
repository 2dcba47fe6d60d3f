"""Stretches several mono tracks as one, because editors and broadcasters keep each channel of a mix in its own track.

Stretched apart, each would be cut into grains at other places, and the mix would lose its phase.
"""

from fractions import Fraction

import numpy as np

from dain.timing.time_map import TimeMap

from .stretch import Stretcher

_LONGEST_WAIT_SECONDS = 30  # For a track that has fallen behind the others.
_NO_SAMPLES = np.zeros((1, 0), np.float32)


class SharedStretcher:
    """Has a channel for each track. If one starts at another time, ends early or falls far behind, they separate."""

    def __init__(self, time_map: TimeMap, rate: int, tracks: int) -> None:
        self.channels = [SharedChannel(self) for _ in range(tracks)]
        self._time_map, self._rate = time_map, rate
        self._start: Fraction | None = None
        self._stretcher: Stretcher | None = None

    def join(self, start: Fraction) -> bool:
        """Whether a track whose first sample is at `start` can use its channel."""
        if self._start is None:
            count = len(self.channels)
            self._start, self._stretcher = start, Stretcher(self._time_map, start, self._rate, count, tracks=count)
        elif start != self._start:
            self._separate()
        return start == self._start

    def advance(self) -> None:
        """Stretches as far as every track has come."""
        counts = [channel.waiting.shape[1] for channel in self.channels]
        if self._stretcher and (count := min(counts)):
            self._hand_out(self._stretcher.push(np.concatenate([each.waiting[:, :count] for each in self.channels])))
            for channel in self.channels:
                channel.waiting = channel.waiting[:, count:]
        elif max(counts) > _LONGEST_WAIT_SECONDS * self._rate:
            self._separate()

    def finish(self) -> None:
        if self._stretcher and all(each.has_ended and not each.waiting.size for each in self.channels):
            self._hand_out(self._stretcher.finish())
            self._stretcher = None
        self._separate()

    def _separate(self) -> None:
        for index, channel in enumerate(self.channels if self._stretcher else ()):
            channel.own = self._stretcher and self._stretcher.channel(index)
        self._stretcher = None

    def _hand_out(self, samples: np.ndarray) -> None:
        for channel, row in zip(self.channels, samples, strict=True):
            channel.ready.append(row[None])


class SharedChannel:
    """Works like a `Stretcher` of one channel, but its output may have to wait for the other tracks."""

    def __init__(self, shared: SharedStretcher) -> None:
        self.shared = shared
        self.waiting = _NO_SAMPLES
        self.ready: list[np.ndarray] = []
        self.has_ended = False  # Set by its track, once that has pushed its last sample.
        self.own: Stretcher | None = None  # After the tracks have separated.

    def push(self, samples: np.ndarray) -> np.ndarray:
        self.waiting = np.concatenate([self.waiting, samples], axis=1)
        self.shared.advance()
        return self._take_ready()

    def finish(self) -> np.ndarray:
        self.shared.finish()
        return np.concatenate([self._take_ready(), self.own.finish() if self.own else _NO_SAMPLES], axis=1)

    def _take_ready(self) -> np.ndarray:
        ready, self.ready = self.ready, []
        if self.own:
            ready.append(self.own.push(self.waiting))
            self.waiting = _NO_SAMPLES
        return np.concatenate([_NO_SAMPLES, *ready], axis=1)

"""How much work each pair of a live source may get, so that the delay never grows. Numbers only, in seconds."""

import collections
import enum

# Both are shares of a pair's length. A wait that long means that no frames are queued, whatever the sums say.
_CLEAR_WAIT, _TOLERATED_LATENESS = 1 / 4, 1 / 2
# So many rendered pairs that made the next one late, among so many, are no accident.
_MISSES_TO_STEP_DOWN, _PAIRS_REMEMBERED = 3, 50
_OVERRUNS_TO_DROP = 3
_LOAD_TO_STEP_UP = 1 / 3  # The next larger scale takes up to three times as long.
_FIRST_PATIENCE, _MOST_PATIENCE = 10.0, 320.0


class Effort(enum.Enum):
    RENDER = enum.auto()
    REPEAT = enum.auto()  # The pair's first frame stands in for the new ones.
    DROP = enum.auto()  # Nothing is written.


class Pacer:
    """Call `plan` as each pair's second frame comes, and `record` once the pair is written.

    A late pair is not rendered. If that keeps happening, the scale steps down, and after the last to no rendering at
    all. It steps up again after a calm time, which doubles with each try.
    """

    def __init__(self, scales: tuple[float, ...], may_drop: bool) -> None:
        self._levels, self._level = (*scales, None), 0
        self._may_drop = may_drop
        self._lateness = 0.0  # For how long the next frame will have waited.
        self._length, self._effort, self._has_rendered = 0.0, Effort.REPEAT, False
        self._misses: collections.deque[bool] = collections.deque(maxlen=_PAIRS_REMEMBERED)
        self._overruns = 0  # Pairs in a row that took longer than they last, even without the network.
        self._load = 0.0
        self._calm, self._patience = 0.0, _FIRST_PATIENCE

    @property
    def scale(self) -> float | None:
        """None while even the smallest is too slow."""
        return self._levels[self._level]

    def plan(self, length: float, waited: float) -> Effort:
        """`length` is the time between the pair's frames, and `waited` how long the reader waited for the second."""
        self._lateness = 0 if waited > _CLEAR_WAIT * length else max(0, self._lateness - length)
        is_late, level = self._lateness > _TOLERATED_LATENESS * length, self._level
        self._length, self._calm = length, 0 if is_late else self._calm + length
        if self._has_rendered:
            self._misses.append(is_late)
        if is_late and sum(self._misses) >= _MISSES_TO_STEP_DOWN:
            self._change_level(+1, misses=0)
        elif level and self._calm >= self._patience and self._load < _LOAD_TO_STEP_UP:
            self._change_level(-1, misses=_MISSES_TO_STEP_DOWN - 1)  # One miss ends the try.
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
        if is_late and self._may_drop and self._overruns >= _OVERRUNS_TO_DROP:
            self._effort = Effort.DROP
        else:  # At a change of scale, the pair's time goes into loading the new one.
            self._effort = Effort.REPEAT if is_late or self.scale is None or level != self._level else Effort.RENDER
        return self._effort

    def record(self, busy: float, has_rendered: bool) -> None:
        """A pair that is a cut, or does not move, needs no network even if it was allowed one."""
        self._lateness += busy
        self._has_rendered = has_rendered
        if has_rendered:
            self._load = busy / self._length
        if self._effort is not Effort.DROP:
            self._overruns = self._overruns + (not has_rendered) if busy > self._length else 0

    def _change_level(self, step: int, misses: int) -> None:
        self._level += step
        self._misses.clear()
        self._misses.extend([True] * misses)
        self._calm = self._load = 0.0

"""Where a running job reports its phase, progress and notices, for its handle to read from another thread."""

import collections
import contextlib
import contextvars
import dataclasses
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dain.cancellation import check_cancelled
from dain.notices import Notices

from .results import Notice, Phase, Progress

if TYPE_CHECKING:
    from .folder.workspace import Workspace

_SECONDS_BETWEEN_SAMPLES, _SAMPLES = 0.5, 120


class TimeLeft:
    """Estimates the time left from the speed over about the last minute."""

    def __init__(self) -> None:
        self._samples: collections.deque[tuple[float, int]] = collections.deque(maxlen=_SAMPLES)

    def estimate(self, now: float, done: int, total: int | None) -> float | None:
        samples = self._samples
        if not samples or now - samples[-1][0] >= _SECONDS_BETWEEN_SAMPLES:
            samples.append((now, done))
        # The first interval includes starting workers and compiling kernels, so it counts only while it is alone.
        then, done_then = samples[1 if len(samples) > 2 else 0]
        if total is None or done <= done_then or len(samples) < 2:
            return None
        return max(0, total - done) * (now - then) / (done - done_then)


class Monitor:
    """Collects a job's phase, progress and notices. Each report also checks whether the job was cancelled."""

    def __init__(self) -> None:
        self.progress = Progress("", 0, None, "starting")
        self.notices: list[Notice] = []
        self._time_left = TimeLeft()
        self._workspace: Workspace | None = None
        # Keeps `abandon` from running while the job takes its folder or starts to publish.
        self._handover = threading.Lock()

    def begin(self, name: str, prefix: str = "") -> Notices:
        """Reports the start of work on an input, and returns the collector of its notices."""
        check_cancelled()
        self.progress, self._time_left = Progress(name, 0, None, "starting"), TimeLeft()
        return Notices(prefix=prefix, listener=lambda text: self.notices.append(Notice(name, text)))

    def enter(self, phase: Phase) -> None:
        with self._handover:
            check_cancelled()
            self.progress = dataclasses.replace(self.progress, phase=phase, seconds_left=None)

    def count(self, frames_done: int, frames_total: int | None) -> Progress:
        check_cancelled()
        seconds_left = self._time_left.estimate(time.monotonic(), frames_done, frames_total)
        self.progress = Progress(self.progress.input, frames_done, frames_total, "rendering", seconds_left)
        return self.progress

    @contextlib.contextmanager
    def holding(self, workspace: "Workspace") -> Iterator["Workspace"]:
        """Enters the workspace, so that `abandon` can release it."""
        with contextlib.ExitStack() as stack:
            with self._handover:
                check_cancelled()
                self._workspace = stack.enter_context(workspace)
            yield workspace

    def abandon(self) -> bool:
        """Frees the output of a cancelled job whose thread is stuck in a long call. False if it is publishing."""
        with self._handover:
            if self.progress.phase == "publishing":
                return False
            if self._workspace:
                with contextlib.suppress(OSError):  # Windows cannot delete an open file. The next run does.
                    self._workspace.release()
            return True


# Set in the thread of a job that has a handle.
MONITOR: contextvars.ContextVar[Monitor | None] = contextvars.ContextVar("monitor", default=None)


def current_monitor() -> Monitor:
    return MONITOR.get() or Monitor()

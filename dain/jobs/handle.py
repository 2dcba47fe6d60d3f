"""Runs a job in the background, with a handle to watch it and to cancel it."""

import atexit
import concurrent.futures
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Generic, Literal, ParamSpec, Self, TypeVar

from dain.cancellation import CANCEL_REQUEST, Cancelled
from dain.errors import CancelledError

from .monitor import MONITOR, Monitor
from .results import Notice, Progress

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

_SECONDS_BETWEEN_EVENTS = 0.1
# A cancelled job gets this long to stop by itself. It may be inside a call that nothing can interrupt: an import, a
# compiler, one large frame, an encoder's flush or a stalled pipe. Its output is then freed without it.
_SECONDS_TO_STOP = 0.25
# Python may abort if it shuts down while a thread is inside PyTorch.
_SECONDS_TO_STOP_AT_EXIT = 30

_with_live_thread: set["RunningJob"] = set()


class RunningJob(Generic[Outcome]):
    """What `start_job` returns. Any thread may use it. Leaving a `with` block cancels the job if it still runs."""

    def __init__(self, work: Callable[[], Outcome]) -> None:
        self._monitor = Monitor()
        self._cancel_request = threading.Event()
        self._outcome: concurrent.futures.Future[Outcome] = concurrent.futures.Future()
        self._thread = threading.Thread(target=self._run, args=(work,), name="dain job", daemon=True)
        _with_live_thread.add(self)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    @property
    def status(self) -> Literal["running", "done", "failed", "cancelled"]:
        if not self._outcome.done():
            return "running"
        error = self._outcome.exception()
        return "done" if error is None else "cancelled" if isinstance(error, CancelledError) else "failed"

    @property
    def progress(self) -> Progress:
        return self._monitor.progress

    @property
    def notices(self) -> list[Notice]:
        return list(self._monitor.notices)

    def events(self) -> Iterator[Progress | Notice]:
        """Every notice since the start, and the latest progress up to ten times a second, until the job ends."""
        notices_seen, progress_seen, has_ended = 0, None, False
        while not has_ended:
            has_ended = self.wait(_SECONDS_BETWEEN_EVENTS)
            notices = self._monitor.notices[notices_seen:]
            notices_seen += len(notices)
            yield from notices
            if (progress := self.progress) != progress_seen:
                progress_seen = progress
                yield progress

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the job has ended, however it did."""
        return bool(concurrent.futures.wait([self._outcome], timeout).done)

    def result(self, timeout: float | None = None) -> Outcome:
        """What the job's function returned. Raises what that raised, or CancelledError, or TimeoutError."""
        return self._outcome.result(timeout)

    def cancel(self) -> bool:
        """Stops the job, and returns once its output is free for another run. False if it had finished or failed.

        Finished segments stay, so the same call resumes it. A job that has begun to publish its output completes that.
        """
        self._cancel_request.set()
        while not self.wait(_SECONDS_TO_STOP):
            if self._monitor.abandon():
                self._end_as_cancelled()
        return self.status == "cancelled"

    def _run(self, work: Callable[[], Outcome]) -> None:
        MONITOR.set(self._monitor)
        CANCEL_REQUEST.set(self._cancel_request)
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # `cancel` has not waited for this thread.
            try:
                self._outcome.set_result(work())
            except Cancelled:
                self._end_as_cancelled()
            except BaseException as error:
                self._outcome.set_exception(error)
        _with_live_thread.discard(self)

    def _end_as_cancelled(self) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self._outcome.set_exception(CancelledError("the job was cancelled"))


def start_job(
    function: Callable[Arguments, Outcome], /, *arguments: Arguments.args, **keywords: Arguments.kwargs
) -> RunningJob[Outcome]:
    """Calls `interpolate_video` or `interpolate_videos` in a thread of its own, and returns at once."""
    return RunningJob(functools.partial(function, *arguments, **keywords))


def has_live_threads() -> bool:
    """Whether any job's thread still runs, as that of a cancelled job does until its current call returns."""
    for job in list(_with_live_thread):
        job._thread.join(_SECONDS_BETWEEN_EVENTS)  # One that has just reported its end needs a moment to return.
    return bool(_with_live_thread)


@atexit.register
def _stop_all() -> None:
    for job in list(_with_live_thread):
        job.cancel()
        job._thread.join(_SECONDS_TO_STOP_AT_EXIT)

"""Works on several frames at once, where each needs no other."""

import collections
import contextvars
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PIXELS_AT_ONCE = 16 * 1920 * 1080


def threads_for(width: int, height: int) -> int:
    """One for each core, or fewer where the frames would take too much memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(_PIXELS_AT_ONCE / (width * height)))


class FramePool(Generic[Arguments, Result]):
    """Gives results, and raises errors, in the order of the calls. Each thread gets its own function from `new_work`.

    A pool of one starts no thread, and holds no frame back.
    """

    def __init__(self, new_work: Callable[[], Callable[Arguments, Result]], threads: int) -> None:
        self._new_work, self._threads = new_work, threads
        self._executor = ThreadPoolExecutor(threads, "dain frames") if threads > 1 else None
        self._of_thread = threading.local()
        self._started: collections.deque[Future[Result]] = collections.deque()

    def add(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Iterator[Result]:
        """Starts a call, and gives the results that are ready. It waits only if all threads are busy."""

        def call() -> Result:
            if not hasattr(self._of_thread, "work"):
                self._of_thread.work = self._new_work()
            return self._of_thread.work(*arguments, **keywords)

        if not self._executor:
            yield call()
            return
        self._started.append(self._executor.submit(contextvars.copy_context().run, call))  # So it can be cancelled.
        while self._started and (len(self._started) > self._threads or self._started[0].done()):
            yield self._started.popleft().result()

    def rest(self) -> Iterator[Result]:
        while self._started:
            yield self._started.popleft().result()

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

"""Keeps an encoder from changing the process's priority."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def same_priority() -> Iterator[None]:
    """Restores the threads' scheduling policy after an encoder is opened.

    Where it may, as under root, SVT-AV1 gives its own threads and the caller's the highest real-time priority. That
    starves all other programs, outlasts the encoder, and passes to child processes. No option turns it off.
    """
    if sys.platform != "linux":
        yield
        return
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    others = _threads() - {threading.get_native_id()}
    try:
        yield
    finally:
        for thread in _threads() - others:
            with contextlib.suppress(OSError):  # It has ended, or a sandbox has no priorities.
                if os.sched_getscheduler(thread) == os.SCHED_FIFO:
                    os.sched_setscheduler(thread, policy, parameters)


def _threads() -> set[int]:
    with contextlib.suppress(OSError):
        return set(map(int, os.listdir("/proc/self/task")))
    return set()

"""Lets long loops in any layer stop when their job is cancelled, without passing a flag down to each."""

import contextvars
import threading

# Set in the thread of a job that has a handle.
CANCEL_REQUEST: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("cancel request", default=None)


class Cancelled(BaseException):
    """Raised in a job that was cancelled. Like KeyboardInterrupt, it is not caught by `except Exception`."""


def check_cancelled() -> None:
    if (request := CANCEL_REQUEST.get()) is not None and request.is_set():
        raise Cancelled

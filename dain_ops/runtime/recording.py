"""Collects what the current thread does during one call, so that it can be done again with less work."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

RECORDING: ContextVar[list[object] | None] = ContextVar("events", default=None)


@contextlib.contextmanager
def recording() -> Iterator[list[object]]:
    events: list[object] = []
    token = RECORDING.set(events)
    try:
        yield events
    finally:
        RECORDING.reset(token)

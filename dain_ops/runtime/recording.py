"""Records the allocations and launches of one call in this thread, so that shortcuts.py can replay them."""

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

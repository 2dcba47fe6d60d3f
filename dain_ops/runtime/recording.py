"""Collects what the current thread does during one call, so that it can be done again with less work."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

NOTES: ContextVar[list[object] | None] = ContextVar("notes", default=None)


@contextlib.contextmanager
def recording() -> Iterator[list[object]]:
    notes: list[object] = []
    token = NOTES.set(notes)
    try:
        yield notes
    finally:
        NOTES.reset(token)

"""Tells each open page what has changed in the store, as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from .store import Clip, QueuedJob, Store, Table

_SECONDS_BETWEEN_EVENTS = 0.05


async def changes(store: Store) -> AsyncIterator[str]:
    """The first event holds every record."""
    clips: dict[str, Any] = {}
    jobs: dict[str, Any] = {}
    while True:
        changed = store.next_change
        yield f"data: {json.dumps({'clips': _news(store.clips, clips), 'jobs': _news(store.jobs, jobs)})}\n\n"
        await asyncio.sleep(_SECONDS_BETWEEN_EVENTS)
        await changed.wait()


def _news(table: Table[Any], sent: dict[str, Any]) -> dict[str, Any]:
    """What differs from `sent`, which is then brought up to date."""
    news = {
        "changed": [_shown(record) for record in table if sent.get(record.id) is not record],
        "removed": [id for id in sent if id not in table.by_id],
    }
    sent.clear()
    sent.update(table.by_id)
    return news


def _shown(record: Clip | QueuedJob) -> dict[str, Any]:
    shown = {name: value for name, value in vars(record).items() if name != "inputs"}  # There may be thousands.
    if isinstance(record, QueuedJob):
        shown["output"] = {"name": Path(record.output).name, "folder": str(Path(record.output).parent)}
    return shown

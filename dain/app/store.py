"""What the app remembers: the chosen clips, the queue and the last settings. Each change is on disk at once."""

import asyncio
import dataclasses
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from dain.errors import DainError, InputError

from .form import Choices

STORE_VERSION = 1
MAX_RECORDS = 10_000  # Of each kind.


def new_id() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Clip:
    """A video, or some photos, that the user has chosen."""

    name: str
    inputs: list[str]  # As `interpolate_video` takes them.
    kind: Literal["video", "photos", "one photo"]  # An animation is a video. One photo waits for a second.
    bytes: int
    options: Choices = field(default_factory=dict)  # Those that belong to this clip alone, such as its part.
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class QueuedJob:
    name: str
    inputs: list[str]
    output: str  # A folder's name ends in a separator.
    options: Choices
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    progress: dict[str, Any] | None = None  # The fields of `dain.Progress`.
    notices: list[str] = field(default_factory=list)
    error: str | None = None
    result: dict[str, Any] | None = None  # Some fields of `dain.Result`.
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class Preferences:
    purpose: str = ""
    options: Choices = field(default_factory=dict)
    format: str = ""  # A suffix, or "/" for a folder of images. Empty follows the input.
    folder: str = ""  # Empty is beside the input.
    id: str = "last"


Record = TypeVar("Record", Clip, QueuedJob, Preferences)


class Table(Generic[Record]):
    """Records of one kind, in the order in which they were added. A change makes a new record."""

    def __init__(self, store: "Store", name: str, kind: type[Record]) -> None:
        self._store: Store = store
        self._database, self._name = store.database, name
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {name} (id TEXT PRIMARY KEY, record TEXT)")
        rows = self._database.execute(f"SELECT id, record FROM {name} ORDER BY rowid")
        self.by_id: dict[str, Record] = {id: kind(**json.loads(record)) for id, record in rows}

    def __iter__(self) -> Iterator[Record]:
        return iter(list(self.by_id.values()))

    def __getitem__(self, id: str) -> Record:
        if id not in self.by_id:
            raise InputError("that is no longer in the list")
        return self.by_id[id]

    def put(self, records: Iterable[Record]) -> None:
        changed = {record.id: record for record in records}
        if len(self.by_id.keys() | changed) > MAX_RECORDS:
            raise InputError(f"the list holds at most {MAX_RECORDS:,} {self._name}; remove some first")
        upsert = f"INSERT INTO {self._name} VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record"
        with self._database:
            self._database.executemany(upsert, [(id, json.dumps(vars(record))) for id, record in changed.items()])
        self.by_id |= changed
        self._store.announce()

    def change(self, id: str, /, **fields: Any) -> None:
        self.put([dataclasses.replace(self[id], **fields)])

    def change_in_memory(self, id: str, /, **fields: Any) -> None:
        """For progress, which changes often and may be lost."""
        self.by_id[id] = dataclasses.replace(self[id], **fields)
        self._store.announce()

    def remove(self, ids: Iterable[str]) -> list[Record]:
        removed = [self.by_id[id] for id in set(ids) if id in self.by_id]
        with self._database:
            self._database.executemany(f"DELETE FROM {self._name} WHERE id = ?", [(each.id,) for each in removed])
        for record in removed:
            del self.by_id[record.id]
        self._store.announce()
        return removed


class Store:
    """Only the server's event loop may use it."""

    def __init__(self, path: Path) -> None:
        self.next_change = asyncio.Event()
        try:
            self.database = sqlite3.connect(path)
            if self.database.execute("PRAGMA user_version").fetchone()[0] > STORE_VERSION:
                raise DainError(f"{path} is from a newer release; upgrade dain to open it")
            self.database.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {STORE_VERSION}"
            )
            self.clips = Table(self, "clips", Clip)
            self.jobs = Table(self, "jobs", QueuedJob)
            self.preferences = Table(self, "preferences", Preferences)
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise DainError(f"cannot open {path} ({error}); move it away to start with an empty queue") from error

    def announce(self) -> None:
        """Wakes all who wait for `next_change`."""
        self.next_change.set()
        self.next_change = asyncio.Event()

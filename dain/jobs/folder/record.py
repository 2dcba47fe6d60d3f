"""job.json, which says what job a folder's segments belong to."""

import json
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from dain.jobs.planning.identity import Plan, Request
from dain_ops.runtime.files import atomic_write

from .disk import sync
from .segments import SegmentFolder

RECORD_NAME, RECORD_VERSION = "job.json", 3


class Record(NamedTuple):
    id: str  # Each of the job's segments carries it.
    release: str | None  # The release of dain that made or last checked the segments. None after a migration.
    request: Request
    plan: Plan
    starts: list[Fraction]  # Of the segments, in the source's time.
    inherited: frozenset[int] = frozenset()  # The segments that were kept from another release.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Record":
        starts = [parse_fraction(start) for start in stored["segment_starts"]]
        is_whole = stored["request"].keys() >= Request.__required_keys__
        if not (is_whole and stored["plan"].keys() >= Plan.__required_keys__ and starts == sorted(set(starts)) != []):
            raise ValueError("the record is damaged")
        inherited = frozenset(stored["inherited"])
        return cls(stored["id"], stored["release"], stored["request"], stored["plan"], starts, inherited)

    def segments_in(self, folder: Path) -> SegmentFolder:
        return SegmentFolder(folder, self.id, self.starts, self.inherited)

    def write(self, folder: Path) -> None:
        content = {"id": self.id, "release": self.release, "request": self.request, "plan": self.plan}
        segments = {"segment_starts": list(map(str, self.starts)), "inherited": sorted(self.inherited)}
        write_json(folder / RECORD_NAME, {"version": RECORD_VERSION, **content, **segments})


def parse_fraction(text: str) -> Fraction:
    """Parses "n" or "n/d". `Fraction(text)` would also take an exponent, and compute for hours on a large one."""
    return Fraction(*map(int, text.split("/")))


def write_json(path: Path, content: object) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=1).encode())
    sync(path.parent)

"""The folder beside an output that holds its lock, its record and its unfinished parts."""

import contextlib
import hashlib
import json
import os
import secrets
from fractions import Fraction
from typing import Any, Self

import filelock

from dain.errors import DainError, InputError
from dain.jobs.planning.identity import RECORD_VERSION, differences, with_shipped_name
from dain.notices import Notices

from .disk import write_record
from .moving import LOCK
from .ownership import Ownership, job_files, remove_job_files
from .publishing import Publisher
from .segments import SegmentFolder

_RECORD, _SET_ASIDE = "job.json", "release-0.1"
_DAMAGED = "its record is missing or damaged"


class Workspace:
    """Entering takes the lock. Leaving removes the folder, unless it holds work that a later run can use."""

    def __init__(self, ownership: Ownership) -> None:
        self._destination = destination = ownership.destination
        self.path = destination.work_folder
        self.publisher = Publisher(ownership, self.path)
        # Images are opened one by one, by name. No two runs share that name, even if the folder is deleted under one.
        self.unfinished_output = self.path / f"output{f'.{secrets.token_hex(4)}' if destination.names else ''}.partial"
        # The system lets go of this lock when the process dies, so a kill leaves no stale one.
        self._lock = filelock.FileLock(self.path / LOCK, timeout=0)

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise DainError(f"another run is writing {self._destination}") from None
        try:
            self._lock_status = (self.path / LOCK).stat()
            remove_job_files(self.path, "scratch")
            self.publisher.undo()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        is_ours = self._is_ours()
        try:
            if is_ours:
                remove_job_files(self.path, "scratch")
            if is_ours and (kind is None or not job_files(self.path, "segment", "finished", "set aside")):
                remove_job_files(self.path, "finished", "segment", "record", "set aside")
                with contextlib.suppress(OSError):  # Windows keeps a locked file, and removes it on release.
                    (self.path / LOCK).unlink()
        finally:
            self._lock.release()
        if is_ours:
            with contextlib.suppress(OSError):
                self.path.rmdir()
        elif isinstance(error, OSError):
            raise self._lost() from error

    def check_ours(self) -> None:
        """If the folder was deleted, whatever now has its name belongs to another run."""
        if not self._is_ours():
            raise self._lost()

    def _is_ours(self) -> bool:
        try:
            return os.path.samestat(self._lock_status, (self.path / LOCK).stat())
        except OSError:
            return False

    def _lost(self) -> DainError:
        return DainError(f"{self.path} was deleted while the job ran, so nothing was written to {self._destination}")

    def segments(
        self, description: dict[str, str], starts: list[Fraction], overwrite: bool, notices: Notices
    ) -> SegmentFolder:
        """The earlier run's segments if it was the same job, or else an empty folder for segments at `starts`."""
        if job_files(self.path, "segment"):
            earlier, difference = self._earlier_folder(description, notices)
            if earlier is not None:
                return earlier
            if not overwrite:
                finish = "" if difference == _DAMAGED else "run the earlier command to finish it, or "
                raise InputError(
                    f"{self.path} holds an unfinished job, but {difference}; {finish}pass --overwrite to start again"
                )
            notices.add(f"discarded an unfinished job, because {difference}")
            remove_job_files(self.path, "segment")
        description = with_shipped_name(description) if len(starts) > 1 else description
        record = {"version": RECORD_VERSION, "job": description, "segment_starts": list(map(str, starts))}
        write_record(self.path / _RECORD, record)
        return self._folder(description, starts)

    def begun_by_release_0_1(self) -> dict[str, str] | None:
        """The description of such a job, if it has left segments here."""
        with contextlib.suppress(FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            record = json.loads((self.path / _RECORD).read_text(encoding="utf-8"))
            is_whole = all(len(record["job"][key].split()) > 1 for key in ("input", "part", "model", "encoder"))
            if record["version"] == 1 and is_whole and job_files(self.path, "segment"):
                return record["job"]
        return None

    def set_aside(self) -> None:
        """Makes room for a new job, and keeps the earlier one's files until the output is published."""
        (aside := self.path / _SET_ASIDE).mkdir(exist_ok=True)
        for file in (*job_files(self.path, "segment"), self.path / _RECORD):
            file.replace(aside / file.name)

    def can_resume(self, description: dict[str, str]) -> bool:
        return self._earlier_folder(description, Notices(quiet=True))[0] is not None

    def _earlier_folder(self, description: dict[str, str], notices: Notices) -> tuple[SegmentFolder | None, str]:
        try:
            record: Any = json.loads((self.path / _RECORD).read_text(encoding="utf-8"))
            if record["version"] not in range(1, RECORD_VERSION + 1):
                return None, f"its record has format version {record['version']}, not {RECORD_VERSION}"
            # A job outlives an upgrade. It keeps the description that it began with, whose hash is in its segments.
            begun = record["job"]
            if changed := differences(begun, record["version"], description):
                return None, f"the {' and the '.join(changed)} changed"
            starts = [Fraction(*map(int, start.split("/"))) for start in record["segment_starts"]]
            if starts == sorted(set(starts)) and str(starts[0]) == description["part"].split()[1]:
                if begun["model"] != description["model"]:
                    notices.add("an earlier release began this job; its finished segments keep that release's weights")
                return self._folder(begun, starts), ""
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError):
            pass
        return None, _DAMAGED

    def _folder(self, description: dict[str, str], starts: list[Fraction]) -> SegmentFolder:
        return SegmentFolder(self.path, hashlib.sha256(ascii((description, starts)).encode()).hexdigest(), starts)

"""The folder beside an output that holds its lock, its record and its unfinished parts."""

import contextlib
import os
import secrets
import shutil
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import filelock

from dain.errors import DainError

from .moving import LOCK
from .ownership import Ownership, job_files, remove_job_files
from .publishing import Publisher
from .record import RECORD_NAME


class Workspace:
    """Entering takes the lock. Leaving removes the folder, unless it holds work that a later run can use."""

    def __init__(self, ownership: Ownership) -> None:
        self._destination = destination = ownership.destination
        self.path = destination.work_folder
        self.publisher = Publisher(ownership, self.path, self.check_ours)
        # Images are opened one by one, by name. No two runs share that name, even if the folder is deleted under one.
        self.unfinished_output = self.path / f"output{f'.{secrets.token_hex(4)}' if destination.names else ''}.partial"
        # The system lets go of this lock when the process dies, so a kill leaves no stale one.
        self._lock = filelock.FileLock(self.path / LOCK, timeout=0, thread_local=False)
        self._releasing = threading.Lock()

    def __enter__(self) -> Self:
        self.path.mkdir(mode=0o700 if self.publisher.replaces_private_file else 0o777, parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise DainError(f"another run is writing {self._destination}") from None
        try:
            self._lock_status = (self.path / LOCK).stat()
            remove_job_files(self.path, "scratch")
            self.publisher.roll_back()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        was_deleted = not self._is_ours()
        self.release(is_published=kind is None)
        if was_deleted and isinstance(error, OSError):
            raise self._lost() from error

    def release(self, is_published: bool = False) -> None:
        """Tidies up and gives back the lock. Another thread may call it, and `check_ours` then stops the run."""
        with self._releasing:
            is_ours = self._is_ours()
            try:
                if is_ours:
                    remove_job_files(self.path, "scratch")
                if is_ours and (is_published or not job_files(self.path, "segment", "finished", "set aside")):
                    remove_job_files(self.path, "finished", "segment", "track", "record", "set aside")
                    with contextlib.suppress(OSError):  # Windows keeps a locked file, and removes it on release.
                        (self.path / LOCK).unlink()
            finally:
                self._lock.release()
            if is_ours:
                with contextlib.suppress(OSError):
                    self.path.rmdir()

    def check_ours(self) -> None:
        """Raises if the folder was deleted or released, because a folder of that name now belongs to another run."""
        if not self._is_ours():
            raise self._lost()

    def track_folder(self, index: int) -> Path:
        """For the segments of a further video track."""
        self.check_ours()
        (folder := self.path / f"track-{index}").mkdir(exist_ok=True)
        return folder

    def set_aside(self, segments: Iterable[Path]) -> None:
        """Takes segments out of the job, and keeps them with their record until the output is published."""
        self.check_ours()
        (aside := self.path / "set-aside").mkdir(exist_ok=True)
        shutil.copyfile(self.path / RECORD_NAME, aside / RECORD_NAME)
        for file in segments:
            file.replace(aside / file.name)

    def _is_ours(self) -> bool:
        try:
            return self._lock.is_locked and os.path.samestat(self._lock_status, (self.path / LOCK).stat())
        except OSError:
            return False

    def _lost(self) -> DainError:
        return DainError(f"{self.path} was deleted while the job ran, so nothing was written to {self._destination}")

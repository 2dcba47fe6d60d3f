"""Moves a finished output to its final name atomically, and keeps it in the job folder until then."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from dain.errors import DainError, InputError
from dain.jobs.folder.disk import stamp, sync
from dain.jobs.folder.moving import (
    FINISHED_IMAGES,
    FINISHED_RECORD,
    FINISHED_VERSION,
    in_order,
    move_in,
    read_finished_record,
    roll_back,
)
from dain.jobs.folder.ownership import Ownership, remove_job_files
from dain.jobs.results import Tally
from dain.notices import Notices

from .record import write_json
from .watchdog import watched


class Publisher:
    """Works in a job folder whose lock the caller holds. `check_lock` raises if it no longer does."""

    def __init__(self, ownership: Ownership, work_folder: Path, check_lock: Callable[[], None] = lambda: None) -> None:
        destination = ownership.destination
        assert destination.path
        self._ownership = ownership
        self._work = work_folder
        self._check_lock = check_lock
        self._name, self._target = destination.path, Path(os.path.realpath(destination.path))
        self._names = destination.names
        self.finished = work_folder / (FINISHED_IMAGES if self._names else f"finished{destination.path.suffix.lower()}")

    @property
    def replaces_private_file(self) -> bool:
        """Whether other users may not read the old output. Then they must not read the job folder either."""
        return self._target.is_file() and not self._target.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)

    def stage(self, made: Path) -> None:
        """Puts a complete output where no failure deletes it."""
        for file in made.iterdir() if self._names else [made]:
            self._check_lock()
            sync(file)
        self._check_lock()
        remove_job_files(self._work, "finished")
        made.replace(self.finished)

    def mark_verified(self, job_key: str | None, tally: Tally, notices: Notices) -> None:
        """Lets a later run of the same job publish the staged output, if this run stops before it does."""
        self._check_lock()
        record = {"version": FINISHED_VERSION, "job": job_key, "tally": vars(tally), "notices": notices.by_topic}
        write_json(self._work / FINISHED_RECORD, record | {"files": self._stamps()})

    def verified_tally(self, job_keys: Iterable[str | None], notices: Notices) -> Tally | None:
        """The counts of this job's finished work, if an earlier run left it here and nothing has touched it."""
        record = read_finished_record(self._work)
        if not record.get("job") or record["files"] != self._stamps() or record["job"] not in job_keys:
            return None
        for topic, text in record["notices"].items():
            notices.add(text, topic)
        return Tally(**record["tally"])

    def publish(self, notices: Notices) -> None:
        images = in_order(self.finished.iterdir()) if self._names else []
        try:
            replaced = self._ownership.files_to_replace(len(images))
        except InputError as error:
            cause = f"something appeared while the job ran, and was left alone: {error}"
            raise DainError(f"{cause}. The finished output is kept as {self.finished}") from error
        # A new image with no old one of its name gets the permissions of the first old image.
        old_of_name = {old.name: old for old in replaced}
        for new in (images or [self.finished]) if replaced else ():
            _copy_permissions(old_of_name.get(new.name, replaced[0]), new)
        if self._names and self._target.is_dir():
            with watched(self._work, self._target, notices):
                move_in(self._work, self._target, images, replaced)
            self._report_other_images({image.name for image in images}, notices)
        else:
            self.finished.replace(self._target)
            sync(self._target.parent)

    def roll_back(self) -> None:
        """Rolls back a move whose run and watchdog both died, as in a power cut."""
        roll_back(self._work, self._target)

    def _stamps(self) -> dict[str, list[int] | None]:
        files = self.finished.iterdir() if self.finished.is_dir() else [self.finished]
        return {file.name: stamp(file) for file in in_order(files)}

    def _report_other_images(self, written: set[str], notices: Notices) -> None:
        assert self._names
        others = sorted(name for name in os.listdir(self._target) if self._names.matches(name) and name not in written)
        if others:
            more = f" and {len(others) - 1} more" * (len(others) > 1)
            notices.add(f"{self._name} also holds {others[0]}{more}, which a reader may take for frames of the output")


def _copy_permissions(old: Path, new: Path) -> None:
    """Copies the permissions, as far as the file system supports them and this user may set them."""
    with contextlib.suppress(OSError):
        status = old.stat()
        new.chmod(status.st_mode & 0o777)
        if hasattr(os, "chown"):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)

"""Gives finished work its name, all of it or none, and keeps it until then."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from dain.errors import DainError, InputError
from dain.notices import Notices

from .disk import stamp, sync, write_record
from .ownership import Ownership, remove_job_files
from .results import Tally

FINISHED_VERSION = 1

# While this folder exists, images are on their way into the output's folder. It holds those that they replace.
_REPLACED = "replaced"


def is_half_published(work_folder: Path) -> bool:
    return (work_folder / _REPLACED).is_dir()


class Publisher:
    """Works in a job folder whose lock the caller holds."""

    def __init__(self, ownership: Ownership, work_folder: Path) -> None:
        destination = ownership.destination
        assert destination.path
        self._ownership = ownership
        self._work = work_folder
        self._name, self._target = destination.path, Path(os.path.realpath(destination.path))
        self._names = destination.names
        self._record = work_folder / "finished.json"
        self._replaced = work_folder / _REPLACED
        self.finished = work_folder / ("finished" if self._names else f"finished{destination.path.suffix.lower()}")

    def keep(self, made: Path) -> None:
        """Puts a complete output where no failure deletes it."""
        for file in made.iterdir() if self._names else [made]:
            sync(file)
        remove_job_files(self._work, "finished")
        made.replace(self.finished)

    def approve(self, job_key: str | None, tally: Tally, notices: Notices) -> None:
        """Lets a later run of the same job publish what is kept, should this one not get to it."""
        record = {"version": FINISHED_VERSION, "job": job_key, "tally": vars(tally), "notices": notices.by_topic}
        write_record(self._record, record | {"files": self._stamps()})

    def approved(self, job_key: str | None, notices: Notices) -> Tally | None:
        """The counts of this job's finished work, if an earlier run left it here and nothing has touched it."""
        record = self._read_record()
        if job_key is None or record.get("job") != job_key or record["files"] != self._stamps():
            return None
        for topic, text in record["notices"].items():
            notices.add(text, topic)
        return Tally(**record["tally"])

    def publish(self, notices: Notices) -> None:
        images = sorted(self.finished.iterdir(), key=lambda file: (len(file.name), file.name)) if self._names else []
        try:
            replaced = self._ownership.replaced(len(images))
        except InputError as error:
            cause = f"something appeared while the job ran, and was left alone: {error}"
            raise DainError(f"{cause}. The finished output is kept as {self.finished}") from error
        if self._names and self._target.is_dir():
            try:
                self._move_in(images, replaced)
            except BaseException:
                self.undo()
                raise
            self._report_strangers({image.name for image in images}, notices)
        else:
            self.finished.replace(self._target)
            sync(self._target.parent)

    def _move_in(self, images: list[Path], replaced: list[Path]) -> None:
        """The first image leaves first and comes last, so a sequence that has its first image is whole."""
        self._replaced.mkdir()
        sync(self._work)
        for old in replaced:
            old.replace(self._replaced / old.name)
        for image in reversed(images):
            image.replace(self._target / image.name)
        sync(self._target)
        self._close_move()

    def undo(self) -> None:
        """Takes back a move that a failure or a kill cut short. It may itself be cut short, and done again."""
        if not self._replaced.is_dir():
            return
        self.finished.mkdir(exist_ok=True)
        for name, written in self._read_record().get("files", {}).items():
            # An image that was edited since is no longer ours.
            if not (self.finished / name).exists() and stamp(self._target / name) == written:
                (self._target / name).replace(self.finished / name)
        for old in sorted(self._replaced.iterdir(), key=lambda file: (len(file.name), file.name), reverse=True):
            if not os.path.lexists(self._target / old.name):
                old.replace(self._target / old.name)
        sync(self._target)
        self._close_move()

    def _close_move(self) -> None:
        remove_job_files(self._work, "scratch")
        self._replaced.replace(self._work / f"{_REPLACED}.partial")
        sync(self._work)

    def _stamps(self) -> dict[str, list[int] | None]:
        files = self.finished.iterdir() if self.finished.is_dir() else [self.finished]
        return {file.name: stamp(file) for file in sorted(files, key=lambda file: (len(file.name), file.name))}

    def _read_record(self) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            record = json.loads(self._record.read_text(encoding="utf-8"))
            if record["version"] == FINISHED_VERSION and all(Path(name).name == name for name in record["files"]):
                return record
        return {}

    def _report_strangers(self, written: set[str], notices: Notices) -> None:
        assert self._names
        others = sorted(name for name in os.listdir(self._target) if self._names.matches(name) and name not in written)
        if others:
            more = f" and {len(others) - 1} more" * (len(others) > 1)
            notices.add(f"{self._name} also holds {others[0]}{more}, which a reader may take for frames of the output")

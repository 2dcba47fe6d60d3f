"""Gives finished work its name, all of it or none, and keeps it until then."""

import os
from pathlib import Path

from dain.errors import DainError, InputError
from dain.jobs.folder.disk import stamp, sync, write_record
from dain.jobs.folder.moving import (
    FINISHED_IMAGES,
    FINISHED_RECORD,
    FINISHED_VERSION,
    in_order,
    move_in,
    read_finished_record,
    take_back,
)
from dain.jobs.folder.ownership import Ownership, remove_job_files
from dain.jobs.results import Tally
from dain.notices import Notices

from .guard import guarded


class Publisher:
    """Works in a job folder whose lock the caller holds."""

    def __init__(self, ownership: Ownership, work_folder: Path) -> None:
        destination = ownership.destination
        assert destination.path
        self._ownership = ownership
        self._work = work_folder
        self._name, self._target = destination.path, Path(os.path.realpath(destination.path))
        self._names = destination.names
        self.finished = work_folder / (FINISHED_IMAGES if self._names else f"finished{destination.path.suffix.lower()}")

    def keep(self, made: Path) -> None:
        """Puts a complete output where no failure deletes it."""
        for file in made.iterdir() if self._names else [made]:
            sync(file)
        remove_job_files(self._work, "finished")
        made.replace(self.finished)

    def approve(self, job_key: str | None, tally: Tally, notices: Notices) -> None:
        """Lets a later run of the same job publish what is kept, should this one not get to it."""
        record = {"version": FINISHED_VERSION, "job": job_key, "tally": vars(tally), "notices": notices.by_topic}
        write_record(self._work / FINISHED_RECORD, record | {"files": self._stamps()})

    def approved(self, job_key: str | None, notices: Notices) -> Tally | None:
        """The counts of this job's finished work, if an earlier run left it here and nothing has touched it."""
        record = read_finished_record(self._work)
        if job_key is None or record.get("job") != job_key or record["files"] != self._stamps():
            return None
        for topic, text in record["notices"].items():
            notices.add(text, topic)
        return Tally(**record["tally"])

    def publish(self, notices: Notices) -> None:
        images = in_order(self.finished.iterdir()) if self._names else []
        try:
            replaced = self._ownership.replaced(len(images))
        except InputError as error:
            cause = f"something appeared while the job ran, and was left alone: {error}"
            raise DainError(f"{cause}. The finished output is kept as {self.finished}") from error
        if self._names and self._target.is_dir():
            with guarded(self._work, self._target, notices):
                move_in(self._work, self._target, images, replaced)
            self._report_strangers({image.name for image in images}, notices)
        else:
            self.finished.replace(self._target)
            sync(self._target.parent)

    def undo(self) -> None:
        """Takes back a move whose run and guard both died, as in a power cut."""
        take_back(self._work, self._target)

    def _stamps(self) -> dict[str, list[int] | None]:
        files = self.finished.iterdir() if self.finished.is_dir() else [self.finished]
        return {file.name: stamp(file) for file in in_order(files)}

    def _report_strangers(self, written: set[str], notices: Notices) -> None:
        assert self._names
        others = sorted(name for name in os.listdir(self._target) if self._names.matches(name) and name not in written)
        if others:
            more = f" and {len(others) - 1} more" * (len(others) > 1)
            notices.add(f"{self._name} also holds {others[0]}{more}, which a reader may take for frames of the output")

"""The one rule for what a run may create, replace or delete.

- It creates its output, and its job folder.
- In the job folder it replaces and deletes the names in `_JOB_FILES`, and no others.
- With --overwrite it replaces the named file. For images, that is the names which it writes, and the rest of an
  unbroken run of them from the first, which is what an earlier, longer output leaves.
- It never replaces or deletes a file that it reads, under whatever name.
"""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dain.errors import InputError

if TYPE_CHECKING:  # The watchdog imports this file, and must not wait for PyAV.
    from dain.jobs.planning.destination import Destination

STANDARD_INPUT, STANDARD_OUTPUT = 0, 1

_JOB_FILES = {
    "record": r"job\.json",
    "segment": r"[0-9]{6}\.segment",
    "track": r"track-[0-9]+",
    "set aside": r"set-aside|release-0\.1",
    "scratch": r"(output(\.[0-9a-f]{8})?|[0-9]{6}(\.segment)?\.[0-9a-f]{8}|(job|finished)\.json|replaced)\.partial",
    "finished": r"finished(\.[a-z0-9]{3,4})?",
}


def file_id(file: Path | int) -> tuple[int, int] | None:
    """The device and inode of a regular file, which all its names share. None for anything else."""
    with contextlib.suppress(OSError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


class Ownership:
    """What one run may do to its destination. `read` holds the paths and descriptors of all that the run reads."""

    def __init__(self, destination: "Destination", read: Iterable[Path | int], overwrite: bool) -> None:
        self.destination = destination
        self.overwrite = overwrite
        self._read = set(map(file_id, read)) - {None}

    def check_place(self) -> None:
        """Refuses a destination that no flag would make writable."""
        path, is_folder = self.destination.path, self.destination.names is not None
        if path is None:
            if os.isatty(STANDARD_OUTPUT):
                raise InputError("standard output is a terminal; pipe it into a player or an encoder")
            self._spare_inputs([STANDARD_OUTPUT])
            return
        with contextlib.suppress(FileNotFoundError):
            if not (stat.S_ISDIR if is_folder else stat.S_ISREG)(path.stat().st_mode):
                raise InputError(f"{path} exists, and is not a {'folder' if is_folder else 'regular file'}")
        if not is_folder and not Path(os.path.realpath(path)).parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        work = self.destination.work_folder
        if work.is_symlink() or (work.exists() and not work.is_dir()):
            raise InputError(f"{work} is in the way: the job needs that name for a folder of its own")
        if work.is_dir() and (held := next((file for file in work.rglob("*") if file_id(file) in self._read), None)):
            raise InputError(f"{held} is an input, and lies in the job's own folder; move it, or choose another output")

    def files_to_replace(self, images: int = 1) -> list[Path]:
        """The existing files that an output of this many images takes the place of. Raises if one must stay."""
        path = self.destination.path
        if path is None or not path.exists():
            return []
        files = [path] if self.destination.names is None else self._images(path, images)
        self._spare_inputs(files)
        if folder := next((file for file in files if file.is_dir() and not file.is_symlink()), None):
            raise InputError(f"{folder} is a folder, and the output needs its name for an image")
        if files and not self.overwrite:
            raise InputError(f"{files[0]} already exists; --overwrite replaces it")
        return files

    def _images(self, folder: Path, count: int) -> list[Path]:
        names = self.destination.names
        assert names
        # Only the file system knows whether 000001.PNG is the same name.
        listed = {number for name in os.listdir(folder) if (number := names.number(name)) is not None}
        taken = {number for number in listed if os.path.lexists(folder / names.format(number))}
        first = unbroken_until = self.destination.first_number
        while unbroken_until in taken:
            unbroken_until += 1
        ours = range(first, max(first + count, unbroken_until))
        return [folder / names.format(number) for number in sorted(taken) if number in ours]

    def _spare_inputs(self, files: Iterable[Path | int]) -> None:
        for file in files:
            if file_id(file) in self._read:
                name = "standard output" if file == STANDARD_OUTPUT else file
                raise InputError(f"{name} is an input, and inputs are never replaced; choose another output")


def job_files(folder: Path, *kinds: str) -> list[Path]:
    pattern = "|".join(_JOB_FILES[kind] for kind in kinds)
    return sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name))


def remove_job_files(folder: Path, *kinds: str) -> None:
    for path in job_files(folder, *kinds):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

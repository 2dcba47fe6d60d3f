"""Moves finished images into a folder that exists, and rolls back a move that was interrupted.

Swapping in a whole new folder would be atomic, but has other faults. It cannot keep subfolders or replace a mount
point. It loses what other programs write meanwhile, and leaves every shell and window in the old folder.
"""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dain.jobs.folder.disk import stamp, sync
from dain.jobs.folder.ownership import remove_job_files

FINISHED_VERSION = 1
FINISHED_RECORD, FINISHED_IMAGES, LOCK = "finished.json", "finished", "lock"

# While this folder exists, images are on their way into the output's folder. It holds those that they replace.
_REPLACED = "replaced"


def is_half_published(work_folder: Path) -> bool:
    return (work_folder / _REPLACED).is_dir()


def in_order(images: Iterable[Path]) -> list[Path]:
    return sorted(images, key=lambda file: (len(file.name), file.name))


def read_finished_record(work_folder: Path) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        record = json.loads((work_folder / FINISHED_RECORD).read_text(encoding="utf-8"))
        if record["version"] == FINISHED_VERSION and all(Path(name).name == name for name in record["files"]):
            return record
    return {}


def move_in(work_folder: Path, target: Path, images: list[Path], replaced: list[Path]) -> None:
    """Moves the images in.

    The old first image leaves first and the new one comes last, so it marks a whole sequence.
    """
    aside = work_folder / _REPLACED
    try:
        aside.mkdir()
        sync(work_folder)
        for old in replaced:
            old.replace(aside / old.name)
        for image in reversed(images):
            image.replace(target / image.name)
        _close_move(work_folder, target)
    except BaseException:
        roll_back(work_folder, target)
        raise


def roll_back(work_folder: Path, target: Path) -> None:
    """Puts the old images back, if a move was interrupted. It is safe to interrupt this too, and to call it again."""
    if not is_half_published(work_folder):
        return
    finished = work_folder / FINISHED_IMAGES
    finished.mkdir(exist_ok=True)
    for name, written in read_finished_record(work_folder).get("files", {}).items():
        # An image that was edited since is no longer ours.
        if not (finished / name).exists() and stamp(target / name) == written:
            (target / name).replace(finished / name)
    for old in reversed(in_order((work_folder / _REPLACED).iterdir())):
        if not os.path.lexists(target / old.name):
            old.replace(target / old.name)
    _close_move(work_folder, target)


def _close_move(work_folder: Path, target: Path) -> None:
    sync(target)
    remove_job_files(work_folder, "scratch")
    (work_folder / _REPLACED).replace(work_folder / f"{_REPLACED}.partial")
    sync(work_folder)

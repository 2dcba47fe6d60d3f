"""Runs a job of the queue. Its events are changes to the fields of `QueuedJob`."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from dain.app.form import Keywords
from dain.app.outputs import destination_of
from dain.app.workers import Event
from dain.cancellation import Cancelled, check_cancelled
from dain.errors import DainError
from dain.jobs.folder.ownership import Ownership
from dain.jobs.folder.workspace import Workspace
from dain.jobs.handle import start_job
from dain.jobs.single import interpolate_video

from .wording import without_folders

_SECONDS_BETWEEN_EVENTS = 0.25
_SHOWN_RESULTS = ("output_fps", "elapsed_seconds", "segments_resumed")


def render(inputs: list[str], output: str, keywords: Keywords) -> Iterator[Event]:
    with start_job(interpolate_video, inputs, output, **keywords) as job, contextlib.suppress(Cancelled):
        while not job.wait(_SECONDS_BETWEEN_EVENTS):
            check_cancelled()
            notices = [without_folders(notice.text, inputs) for notice in job.notices]
            yield {"progress": vars(job.progress), "notices": notices}
    yield {"progress": vars(job.progress)}
    result = job.result().to_json()  # A job that was cancelled too late has one.
    yield {
        "notices": [without_folders(text, inputs) for text in result["notices"]],
        "result": {name: result[name] for name in _SHOWN_RESULTS} | {"bytes": _size(Path(output))},
    }


def discard(outputs: list[str]) -> Iterator[Event]:
    """Deletes the finished segments of jobs that will not be resumed."""
    for destination in map(destination_of, outputs):
        # A run from the command line may have taken the job over. It then holds the lock.
        with contextlib.suppress(DainError):
            if destination.work_folder.is_dir():
                with Workspace(Ownership(destination, [], overwrite=False)):
                    yield {}


def _size(path: Path) -> int:
    return sum(entry.stat().st_size for entry in os.scandir(path)) if path.is_dir() else path.stat().st_size

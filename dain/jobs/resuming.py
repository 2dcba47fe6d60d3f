"""Finds the segments that an earlier run of the same job left, or makes room for new ones."""

import contextlib
import dataclasses
import json
import secrets
from collections.abc import Callable
from fractions import Fraction

from dain import __version__
from dain.errors import InputError
from dain.media.write.video import codecs
from dain.notices import Notices
from dain.options import Settings

from .engines.local import Engine
from .folder.migrations import DAMAGED_RECORD, migrate
from .folder.ownership import job_files, remove_job_files
from .folder.record import RECORD_NAME, RECORD_VERSION, Record
from .folder.segments import SegmentFolder
from .folder.workspace import Workspace
from .planning.identity import describe_plan, describe_request, differences
from .planning.plan import Job
from .revalidation import fitting_segments, has_same_format

_DAMAGED = "its record is missing or damaged"


class _OtherJobError(Exception):
    """The folder's segments are not this job's. The message says why."""


def begin(workspace: Workspace, job: Job, engine: Engine, starts: list[Fraction]) -> SegmentFolder:
    request = describe_request(job, engine.model_identity)
    record = Record(secrets.token_hex(16), __version__, request, describe_plan(job), starts)
    record.write(workspace.path)
    return record.segments_in(workspace.path)


def resume(
    workspace: Workspace, job: Job, replan: Callable[[Settings], Job], engine: Engine, notices: Notices
) -> tuple[Job, SegmentFolder] | None:
    """The job as it goes on, which may be in the codec that it began in. None if it starts from the beginning."""
    if not job_files(workspace.path, "segment"):
        return None
    if not job.settings.overwrite:
        job.source.start_again_as_file()  # These may be the segments of a pipe that did so before.
    try:
        record = _read_record(workspace, job)
        if changed := differences(record.request, describe_request(job, engine.model_identity)):
            raise _OtherJobError(f"the {' and the '.join(changed)} changed")
        continued = _in_codec(record.plan["codec"], job, replan)
    except _OtherJobError as cause:
        if not job.settings.overwrite:
            finish = "" if str(cause) == _DAMAGED else "run the earlier command to finish it, or "
            advice = f"{finish}pass --overwrite to start again"
            raise InputError(f"{workspace.path} holds an unfinished job, but {cause}; {advice}") from None
        notices.add(f"discarded an unfinished job, because {cause}")
        workspace.check_ours()
        remove_job_files(workspace.path, "segment")
        return None
    folder: SegmentFolder | None = record.segments_in(workspace.path)
    if (record.release, record.plan) != (__version__, describe_plan(continued)):
        folder = _revalidate(workspace, record, continued, engine, notices)
    if folder is None:
        return None
    if continued.encoding.codec != job.encoding.codec:
        notices.add(f"going on with {continued.encoding.codec}, in which this job was begun")
    if record.request["model"] != engine.model_identity:
        notices.add("an earlier release began this job; its finished segments keep that release's weights")
    return continued, folder


def _read_record(workspace: Workspace, job: Job) -> Record:
    try:
        stored = json.loads((workspace.path / RECORD_NAME).read_text(encoding="utf-8"))
        if stored["version"] > RECORD_VERSION:
            raise _OtherJobError(f"its record has format version {stored['version']}, which needs a newer dain")
        return migrate(stored, job)
    except DAMAGED_RECORD:
        raise _OtherJobError(_DAMAGED) from None


def _in_codec(codec: str, job: Job, replan: Callable[[Settings], Job]) -> Job:
    """The job, planned again in the codec that it began in. The default depends on the release and the device."""
    if codec == job.encoding.codec:
        return job
    with contextlib.suppress(InputError):
        return dataclasses.replace(replan(dataclasses.replace(job.settings, codec=codec)), settings=job.settings)
    if codecs.rules(codec).is_nvenc:  # Its segments are good, on a machine that has the card.
        raise _OtherJobError(f"the encoder changed, as {codec} does not run here")
    return job


def _revalidate(
    workspace: Workspace, record: Record, job: Job, engine: Engine, notices: Notices
) -> SegmentFolder | None:
    """Keeps the segments that fit today's plan, and sets the others aside. None if none is left."""
    first, end = job.source.first, job.source.end
    later_starts = [start for start in record.starts[1:] if end is not None and start < end]
    folder = SegmentFolder(workspace.path, record.id, [first, *later_starts])
    is_joinable = has_same_format(record.plan, job) and all(first < start for start in later_starts)
    kept = fitting_segments(job, engine.unplaced_model, folder, notices) if is_joinable else set()
    if stale := sorted(set(job_files(workspace.path, "segment")).difference(map(folder.file, kept))):
        cause = "this release reads, times or encodes them differently"
        notices.add(f"making {len(stale)} of the finished segments again, because {cause}")
        workspace.set_aside(stale)
    if not kept:
        return None
    workspace.check_ours()
    record = Record(record.id, __version__, record.request, describe_plan(job), folder.starts, frozenset(kept))
    record.write(workspace.path)
    return record.segments_in(workspace.path)

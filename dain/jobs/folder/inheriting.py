"""What becomes of a job that release 0.1 began: segments that are right stay, and the others are made again."""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from dain.errors import InputError
from dain.jobs.planning.identity import Description, as_in_version_1, describe_job, differences
from dain.jobs.planning.plan import Job
from dain.media.read.video.file_source import FileSource
from dain.options import Settings

from .misreading import EarlierReading

_COLOUR_TAGS = re.compile(r"matrix=.*?, chroma_location|mastering_display=.*")
_CODECS_WITHOUT_TAGS = ("ffv1", "rawvideo")
# What a misreading changes in a record. Any other difference is the user's.
_FOLLOWS_THE_READING = {"input", "part", "frame rate", "encoder"}


class Continuation(NamedTuple):
    job: Job
    description: Description  # One that matches the record.
    wrong_from: Fraction | None = None  # The source time of a last frame that release 0.1 held for too long.


class Fault(NamedTuple):
    """What release 0.1 did wrong in every segment."""

    cause: str


def inherit(begun: Description, job: Job, plan: Callable[[Settings], Job], model: str) -> Continuation | Fault | None:
    """`job` is what today's command asks for. None if that is another job than the one that was begun."""
    as_begun = _as_begun(begun, job, plan, model)
    description = describe_job(as_begun, model)
    changed = set(differences(begun, 1, description))
    if not changed <= _FOLLOWS_THE_READING:
        return None
    (identity, picture), source = begun["input"].split(" ", 1), job.source
    earlier = EarlierReading(source.files[0]) if isinstance(source, FileSource) else None
    if identity != (earlier.identity if earlier else source.identity):
        return None
    if earlier and (earlier.mistimed or (earlier.counted_fields and changed)):
        return Fault("it gave the input's frames wrong times")
    if picture != str(source.picture):
        if _COLOUR_TAGS.sub("", picture) != _COLOUR_TAGS.sub("", str(source.picture)):
            return Fault("it misread the picture's size or format")
        if as_begun.encoding.codec not in _CODECS_WITHOUT_TAGS or as_begun.encoding.filters:
            return Fault("it left out what the container says of the colours")
    if begun["encoder"].startswith("hevc_nvenc ") and source.picture.layout.depth > 10 and not job.settings.codec:
        return Fault("it cut the samples to 10 bits")
    wrong_from = None
    if "part" in changed:
        if not earlier or source.end is None or begun["part"] != earlier.part(source, job.settings):
            return None
        if begun["part"].split()[1] != str(source.first):
            return Fault("it left out the still in which the part starts")
        wrong_from = earlier.frame_before(source.end)
    if changed - {"input", "part"}:
        return None
    if source.clock.rate_in_motion and _drops_frames(as_begun) and as_begun.timeline.rate < job.timeline.rate:
        return Fault("it let stills lower the frame rate")
    return Continuation(as_begun, description | {key: begun[key] for key in changed}, wrong_from)


def _drops_frames(job: Job) -> bool:
    """Whether its steady grid is coarser than the source's moving parts."""
    timeline = job.timeline
    return timeline.parts is None and timeline.rate * timeline.time_map.slowest < job.source.clock.moving_rate


def _as_begun(begun: Description, job: Job, plan: Callable[[Settings], Job], model: str) -> Job:
    """With the defaults of release 0.1, and with its encoder where today's choice would be another."""
    settings, codec = as_in_version_1(job.settings), begun["encoder"].split()[0]
    if codec == "av1_nvenc" and not {"b", "qp"} & set(settings.encoder_options):
        quantiser = {"qp": f"{18 if settings.crf is None else settings.crf:g}"}
        settings = dataclasses.replace(settings, crf=None, encoder_options=settings.encoder_options | quantiser)
    planned = plan(settings)
    if planned.encoding.codec != codec and settings.codec is None:
        with contextlib.suppress(InputError):
            other = plan(dataclasses.replace(settings, codec=codec))
            return planned if "encoder" in differences(begun, 1, describe_job(other, model)) else other
    return planned

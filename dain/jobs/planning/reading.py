"""A job's source as the pipeline's footage."""

from collections.abc import Iterator
from fractions import Fraction

from dain.media.read.opening import read_failures
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.colour.linear import planes_of
from dain.pipeline.footage import Footage, RawFrame
from dain.pipeline.looping import loop_end
from dain.pipeline.still_areas import StillAreas


def footage_of(source: Source, notices: Notices, gpu: int | None = None) -> Footage:
    def read(since: Fraction) -> Iterator[RawFrame]:
        with read_failures(source.name):
            yield from source.frames(since, notices, gpu)

    picture, rate = source.picture, source.clock.moving_rate
    return Footage(picture, rate, source.first, source.end, read, planes_of(picture), source.may_have_fields)


def prepare_source(source: Source, settings: Settings, notices: Notices) -> None:
    """Checks that the mask fits, and ends a loop's sound with its pictures."""
    if settings.still_mask:
        StillAreas(settings.still_mask, source.picture)
    if settings.loop and source.end is not None and source.frame_count:
        end = loop_end(footage_of(source, Notices(quiet=True)), settings)
        if end < source.end:
            notices.add("the last frame repeats the first, so the loop shows it once")
            source.frame_count -= 1
        source.end = source.trimmed_end = end

"""A job's source as the pipeline's footage."""

import collections
import itertools
from collections.abc import Iterator
from fractions import Fraction

from dain.media.read.opening import read_failures
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.colour.linear import planes_of
from dain.pipeline.fields import REACH_FRAMES, FieldReader
from dain.pipeline.footage import Footage, RawFrame
from dain.pipeline.looping import loop_end
from dain.pipeline.still_areas import StillAreas
from dain.timing.spans import Span, Window
from dain.timing.timeline import Timeline


def footage_of(source: Source, notices: Notices, gpu: int | None = None) -> Footage:
    def read(since: Fraction) -> Iterator[RawFrame]:
        with read_failures(source.name):
            yield from source.frames(since, notices, gpu)

    picture, rate = source.picture, source.clock.moving_rate
    traits = source.may_have_fields, source.is_hand_held
    return Footage(picture, rate, source.first, source.end, read, planes_of(picture), *traits)


def stop_time(source: Source, timeline: Timeline, settings: Settings) -> Fraction | None:
    """The source time at which `--last stop` ends the output. A pipe's is not known beforehand."""
    if not timeline.stops or source.end is None:
        return None
    step = 1 / source.clock.moving_rate
    last = RawFrame(source.end - step, source.end, [])
    if source.may_have_fields or not source.clock.constant:  # Then only decoding tells when the last picture begins.
        quiet = Notices(quiet=True)
        reader = FieldReader(footage_of(source, quiet), settings.fields, quiet)
        last = collections.deque(itertools.chain([last], reader.pictures(source.end - REACH_FRAMES * step)), 1)[0]
    slot = next(timeline.slots(Span(last, Window(last), ends_source=True)), None)
    return timeline.source_time(slot.time + slot.duration) if slot else source.end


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

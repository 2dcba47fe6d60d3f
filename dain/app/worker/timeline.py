"""What the page's timeline shows of a whole clip: small pictures along it, and its cuts."""

import dataclasses
import time
from collections.abc import Iterator
from fractions import Fraction

from dain.app.form import Keywords
from dain.app.workers import Event
from dain.cancellation import check_cancelled
from dain.compare.views import Display
from dain.jobs.planning.reading import footage_of
from dain.media.source import Frames
from dain.notices import Notices
from dain.pipeline.pipeline import Pipeline
from dain.pipeline.threads import closing
from dain.timing.timeline import plan_timeline

from .describing import length_of
from .rehearsal import Rehearsal
from .sources import data_url

_PICTURES, _PICTURE_SIDE = 10, 192
# Finding cuts decodes every frame. That takes minutes for a film, so the page asks for more if the user wants it.
_SECONDS_OF_SEARCH, _SECONDS_BETWEEN_EVENTS = 15, 0.25


def filmstrip(inputs: list[str], output: str, keywords: Keywords, at: float) -> Iterator[Event]:
    source, quiet = Rehearsal(inputs, output, keywords).whole_source, Notices(quiet=True)
    display = Display(source.picture)
    frames: Frames = iter(())
    frame = None
    for index in range(_PICTURES):
        wanted = max(source.first, source.zero + length_of(source) * (2 * index + 1) / (2 * _PICTURES))
        if frame is None or source.decoding_start(wanted) > frame.end:
            frames = source.frames(wanted, quiet)
        while (frame is None or frame.end <= wanted) and (following := next(frames, None)):
            frame = following
        if frame:
            picture = data_url(display.frame(frame.picture, display.size(_PICTURE_SIDE)))
            yield {"index": index, "count": _PICTURES, "picture": picture}


def cuts(inputs: list[str], output: str, keywords: Keywords, at: float) -> Iterator[Event]:
    """The cuts that a job would find, from `at` on. Each event says how far the search has come."""
    rehearsal, quiet = Rehearsal(inputs, output, keywords), Notices(quiet=True)
    source, settings = rehearsal.whole_source, dataclasses.replace(rehearsal.whole_settings, curves=False)
    timeline = plan_timeline(settings, source.clock.rate, source.origin, source.first, source.zero)
    pipeline = Pipeline(footage_of(source, quiet), timeline, settings, rehearsal.engine.unplaced_model, list, quiet)
    started = reported = time.monotonic()
    with closing(pipeline.source_frames(source.zero + Fraction(at).limit_denominator(10**6))) as frames:
        for span in pipeline.spans(frames):
            check_cancelled()
            now, reached = time.monotonic(), float(span.end - source.zero)
            if span.ends_in_cut or now - reported > _SECONDS_BETWEEN_EVENTS:
                reported = now
                yield {"reached": reached, "isCut": span.ends_in_cut}
                if now - started > _SECONDS_OF_SEARCH:
                    return
    yield {"reached": float(length_of(source)), "isComplete": True}

"""A moment of a job's result beside the original, as pictures that any browser can show."""

import dataclasses
import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from dain.app.form import Keywords
from dain.app.workers import Event
from dain.cancellation import check_cancelled
from dain.compare.views import Display
from dain.jobs.planning.plan import Job
from dain.pipeline.pipeline import Pipeline
from dain.pipeline.threads import closing

from .rehearsal import NETWORK, Rehearsal
from .sources import data_url

_LONGEST_SIDE = 1280
_SOURCE_SECONDS, _MIN_SOURCE_FRAMES = Fraction(2), 10
_MAX_FRAMES = 160  # Of either side.
# A slow machine gets a shorter preview, but never so short that it shows no motion.
_PATIENCE_SECONDS, _MIN_FRAMES = 8, 16


def preview(inputs: list[str], output: str, keywords: Keywords, at: float) -> Iterator[Event]:
    """Times are the result's, so slow motion plays slowly on both sides."""
    rehearsal = Rehearsal(inputs, output, keywords)
    job = rehearsal.job
    display = Display(job.source.picture)
    size = display.size(_LONGEST_SIDE)
    yield {"size": size}
    with NETWORK:
        started = time.monotonic()
        for count, event in enumerate(_frames(rehearsal, display, size, Fraction(at).limit_denominator(10**6)), 1):
            check_cancelled()
            yield event
            if count >= _MAX_FRAMES or (count >= _MIN_FRAMES and time.monotonic() - started > _PATIENCE_SECONDS):
                break
    yield {"notices": rehearsal.worded_notices()}


def _frames(rehearsal: Rehearsal, display: Display, size: tuple[int, int], at: Fraction) -> Iterator[Event]:
    """An event for each frame of the result, and for each frame of the original that the result passes over."""
    job, span = rehearsal.job, None
    pipeline: Pipeline[Any] = rehearsal.pipeline()
    pipeline = dataclasses.replace(pipeline, keep=lambda planes: data_url(display.frame(planes, size)))
    for since, until, lap in _stretches(job, at):
        with closing(pipeline.frames(since, until)) as frames:
            for step, picture in frames:
                event: Event = {}
                if step.slot:
                    event |= {"result": {"time": float(step.slot.time + lap), "picture": picture}}
                    event |= {"end": float(step.slot.time + step.slot.duration + lap)}
                if step.span is not span:
                    span = step.span
                    # Where the result keeps this very frame, its picture is not made or sent twice.
                    is_kept = step.slot and not step.is_generated and step.moments[0].window.first is span.frame
                    original = None if is_kept else pipeline.keep(span.frame.picture.arrays)
                    shown_at = float(job.timeline.output_time(span.start) + lap)
                    event |= {"original": {"time": shown_at, "picture": original}}
                    event |= {"shown": [float(edge - job.source.zero) for edge in (span.start, span.end)]}
                yield event


def _stretches(job: Job, at: Fraction) -> list[tuple[Fraction, Fraction, Fraction]]:
    """Source times from and until, and what to add to the result's times. A loop goes on across its seam."""
    source = job.source
    assert source.end is not None
    # Frames count from their starts, so this reaches back to the one that shows at that time, and to the last pair.
    step = 1 / source.clock.rate
    since = max(source.first, min(source.zero + at - step * Fraction(99, 100), source.end - 2 * step))
    until = since + max(_SOURCE_SECONDS, _MIN_SOURCE_FRAMES * step)
    stretches = [(since, until if until < source.end else source.end, Fraction(0))]
    if job.settings.loop and until > source.end and since > source.first:
        lap = job.timeline.output_length(source.first, source.end)
        stretches.append((source.first, min(since, source.first + until - source.end), lap))
    return stretches

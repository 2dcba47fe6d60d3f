"""What a job would make, what it could not keep, and how long it would take."""

import itertools
import tempfile
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from dain.app.form import Keywords
from dain.app.workers import Event
from dain.jobs.running import opened_muxer
from dain.jobs.worker import Rendered
from dain.media.source import Source
from dain.media.write.trial import prove_output
from dain.media.write.video.encoder import Encoder
from dain.pipeline.threads import Threads

from .describing import length_of
from .rehearsal import NETWORK, Rehearsal

_TRIAL_SECONDS, _MAX_TRIAL_SECONDS, _MIN_TRIAL_PAIRS = 1.5, 8, 4


def plan(inputs: list[str], output: str, keywords: Keywords, at: float) -> Iterator[Event]:
    rehearsal = Rehearsal(inputs, output, keywords)
    job = rehearsal.job
    source, proven = job.source, prove_output(job.source, job.encoding, job.part, job.settings)
    # What becomes of the other tracks is said as the header is written.
    with (
        tempfile.TemporaryDirectory(prefix="dain-") as folder,
        opened_muxer(Path(folder, "trial"), rehearsal.destination, proven, rehearsal.notices),
    ):
        pass
    assert source.end is not None
    yield {
        "inputRate": float(source.clock.rate),
        "rate": float(job.timeline.rate),
        "frames": job.frames_total,
        "inputFrames": source.frame_count,
        "seconds": float(job.timeline.output_length(source.first, job.stop or source.end)),
        "inputSeconds": float(source.end - source.first),
        "wholeSeconds": float(length_of(rehearsal.whole_source if job.part.start or job.part.end else source)),
        "notices": rehearsal.worded_notices(),
    }


def estimate(inputs: list[str], output: str, keywords: Keywords, at: float) -> Iterator[Event]:
    """Times a moment of the job itself, from decoding to encoding."""
    rehearsal = Rehearsal(inputs, output, keywords)
    job, notices = rehearsal.job, rehearsal.notices
    encoder = Encoder(job.encoding, job.source.picture, job.encoding.opened_context(), notices)
    with NETWORK:
        pipeline = rehearsal.pipeline()
        with Threads() as threads:
            frames, seconds = _time_frames(pipeline.frames(_typical_time(job.source), threads=threads), encoder)
        flushing = time.perf_counter()
        list(encoder.flush())  # An encoder does much of its work late.
        seconds += time.perf_counter() - flushing
    yield {"seconds": seconds / max(1, frames) * (job.frames_total or 1)}


def _typical_time(source: Source) -> Fraction:
    """A film opens on black, which is quick to make."""
    assert source.end is not None
    length = source.end - source.first
    return max(source.first, source.decoding_start(source.first + length / 3)) if length > 3 else source.first


def _time_frames(rendered: Iterator[Rendered], encoder: Encoder) -> tuple[int, float]:
    """How many frames were made, in how many seconds. The first pair sets things up, and counts only if it is all."""
    started, frames = time.perf_counter(), 0
    for pairs, (_, steps) in enumerate(itertools.groupby(rendered, lambda item: item[0].span)):
        if pairs == 1:
            started, frames = time.perf_counter(), 0
        elif pairs > _MIN_TRIAL_PAIRS and time.perf_counter() - started > _TRIAL_SECONDS:
            break
        for step, frame in steps:
            if step.slot and frame is not None:
                list(encoder.encode(frame, step.slot))
                frames += 1
            if frames and time.perf_counter() - started > _MAX_TRIAL_SECONDS:
                return frames, time.perf_counter() - started
    return frames, time.perf_counter() - started

"""Runs a stretch of a job through four threads: decode, find cuts, network, and the caller's own, which encodes."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import av
import torch

from dain.errors import DainError
from dain.media.planes import new_frame
from dain.media.read.opening import read_failures
from dain.media.write.encoder import Encoder
from dain.media.write.muxer import Muxer
from dain.models import Interpolator
from dain.notices import Notices
from dain.pipeline.renderer import Renderer
from dain.pipeline.steps import Planes, Step, find_spans, plan_steps
from dain.pipeline.threads import Stages
from dain.timing.timeline import LONGEST_REPEAT, SourceFrame, Span

from .plan import Job
from .results import Tally
from .segments import SegmentFolder

Rendered = tuple[Step, av.VideoFrame | None]

# Each queue holds about this many pixels, within these numbers of frames.
_QUEUED_PIXELS, _FEWEST_QUEUED, _MOST_QUEUED = 8 * 1920 * 1080, 2, 8


class Worker(NamedTuple):
    """A model, and the device that it is on."""

    model: Interpolator
    device: torch.device


def source_frames(job: Job, since: Fraction, device: torch.device, notices: Notices) -> Iterator[SourceFrame[Planes]]:
    gpu = device.index if device.type == "cuda" and job.settings.hardware_codecs else None
    with read_failures(job.source.name):
        for frame in job.source.frames(since, notices, gpu):
            yield SourceFrame(frame.time, frame.end, Planes(frame.picture, job.source.picture.layout))


def _within(found: Iterable[Span[Planes]], since: Fraction, until: Fraction | None) -> Iterator[Span[Planes]]:
    started = itertools.dropwhile(lambda span: span.start < since, found)
    return itertools.takewhile(lambda span: until is None or span.start < until, started)


def _rendered(
    job: Job, worker: Worker, since: Fraction, until: Fraction | None, stages: Stages, notices: Notices
) -> Iterator[Rendered]:
    """The frames of the spans that start in since..until. They do not depend on where the stretch begins."""
    picture = job.source.picture
    depth = min(max(_QUEUED_PIXELS // (picture.width * picture.height), _FEWEST_QUEUED), _MOST_QUEUED)
    frames = source_frames(job, since - LONGEST_REPEAT * job.settings.dedup, worker.device, notices)
    frames = stages.ahead("decode", frames, depth, may_stall=job.source.identity is None)
    steps = plan_steps(_within(find_spans(frames, job.settings), since, until), job.timeline)
    steps = stages.ahead("cuts", steps, depth)
    renderer = Renderer(worker.model, worker.device, picture, functools.partial(new_frame, picture), notices)
    return stages.ahead("network", renderer.render(steps), depth)


def _encode(
    job: Job,
    rendered: Iterable[Rendered],
    context: av.VideoCodecContext,
    write: Callable[[av.Packet], None],
    notices: Notices,
    advance: Callable[[int], None],
) -> Tally:
    encoder, tally, span = Encoder(job.encoding, job.source.picture, context, notices), Tally(), None
    for step, frame in rendered:
        if step.span is not span:
            span = step.span
            tally.frames_in += 1
            tally.repeats += span.replaces_repeat
            tally.cuts += [round(float(span.end - job.source.zero), 6)] * span.ends_in_cut
        if step.slot and frame is not None:
            for packet in encoder.encode(frame, step.slot):
                write(packet)
            tally.frames_out += 1
            tally.frames_generated += step.t > 0
            tally.duration_seconds += float(step.slot.duration)
            advance(1)
    for packet in encoder.flush():
        write(packet)
    return tally


def render_whole(job: Job, worker: Worker, muxer: Muxer, notices: Notices, advance: Callable[[int], None]) -> Tally:
    with Stages() as stages:
        rendered = _rendered(job, worker, job.source.first, None, stages, notices)
        return _encode(job, rendered, muxer.context, muxer.write, notices, advance)


def render_segments(
    job: Job, worker: Worker, folder: SegmentFolder, indices: range, notices: Notices, advance: Callable[[int], None]
) -> None:
    """Renders neighbouring segments in one pass. Only the encoder starts afresh at each edge."""
    starts = folder.starts
    until = starts[indices.stop] if indices.stop < len(starts) else None
    with Stages() as stages:
        rendered = _rendered(job, worker, starts[indices.start], until, stages, notices)
        groups = itertools.groupby(rendered, lambda item: bisect.bisect_right(starts, item[0].span.start) - 1)
        group = next(groups, None)
        for index in indices:
            context = job.encoding.new_context()
            context.open()
            if (context.extradata or b"") != job.encoding.header:
                raise DainError(
                    f"this worker's {job.encoding.codec} differs from the job's; install one PyAV everywhere"
                )
            # A long frame may cover a whole segment, which is then empty.
            items = group[1] if group and group[0] == index else None
            with folder.writer(index) as segment:
                tally = _encode(job, items or (), context, segment.write, notices, advance)
                job.source.check_unchanged()
                segment.finish(tally, notices)
            del context  # Two encoders at once would double the memory.
            group = next(groups, None) if items else group

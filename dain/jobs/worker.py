"""Sends a stretch of a job through the pipeline, and encodes what comes out in the caller's thread."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import av
import numpy as np

from dain.errors import DainError
from dain.media.containers import Y4M
from dain.media.picture import PictureFormat
from dain.media.planes import copy_tags, empty_frame, plane_views
from dain.media.write.muxer import Muxer
from dain.media.write.video.encoder import Encoder, Prepared
from dain.notices import Notices
from dain.pipeline.copies import PackedPlanes, copy_planes, pack
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.pipeline import Pipeline
from dain.pipeline.steps import Step
from dain.pipeline.threads import Threads
from dain_ops.runtime.gpu import is_nvidia

from .folder.segments import SegmentFolder
from .planning.plan import Job
from .planning.reading import footage_of
from .results import Tally

Rendered = tuple[Step, Prepared | None]

# The encoders that can outrun a copy. None writes into a frame, or needs padding around its planes.
_READING_ENCODERS = ("rawvideo", "libx264", "h264_nvenc", "hevc_nvenc", "av1_nvenc")


def job_pipeline(job: Job, placed: PlacedModel, notices: Notices) -> Pipeline[av.VideoFrame]:
    source = job.source
    gpu = placed.device.index if is_nvidia(placed.device) and job.settings.hardware_codecs else None
    footage = footage_of(source, notices, gpu)
    keep, has_times = functools.partial(frame_of, source.picture), not job.encoding.container.has_constant_rate
    settings = dataclasses.replace(job.settings, cuts=False) if source.is_pair else job.settings
    return Pipeline(footage, job.timeline, settings, placed, keep, notices, may_drop=has_times)


def encoder_pipeline(job: Job, placed: PlacedModel, notices: Notices) -> Pipeline[Any]:
    """Like `job_pipeline`, but its results are only for the job's encoder. So they need not always be copies."""
    pipeline: Pipeline[Any] = job_pipeline(job, placed, notices)
    encoding, picture = job.encoding, job.source.picture
    # Filters may write into a frame, or read past its end.
    if encoding.codec not in _READING_ENCODERS or encoding.filters or encoding.colour_space or picture.is_linear:
        return pipeline
    share = _raw_packet if encoding.container == Y4M else _shared_frame
    return dataclasses.replace(pipeline, keep=functools.partial(share, picture), keeps_copies=False)


def frame_of(picture: PictureFormat, planes: Sequence[np.ndarray]) -> av.VideoFrame:
    """Copies planes into a new frame.

    Source frames need that too, or their picture type and side data would reach the encoder.
    """
    frame = empty_frame(picture)
    copy_planes(plane_views(frame, picture.layout), planes)
    return frame


def _raw_packet(picture: PictureFormat, planes: Sequence[np.ndarray]) -> av.Packet:
    packed = planes if isinstance(planes, PackedPlanes) else pack(planes, picture.layout.dtype, pinned=False)[1]
    return av.Packet(packed.packed.data)


def _shared_frame(picture: PictureFormat, planes: Sequence[np.ndarray]) -> av.VideoFrame:
    """Like `frame_of`, but with no copy wherever PyAV can take the planes as they lie."""
    is_plain = all(plane.flags.writeable and plane.strides[0] >= plane.strides[1] == plane.itemsize for plane in planes)
    if not is_plain or picture.width % 2 or picture.height % 2 or picture.layout.depth > 16:
        return frame_of(picture, planes)
    frame = av.VideoFrame.from_dlpack(tuple(planes), picture.layout.name)
    copy_tags(picture, frame)
    return frame


def _encode(
    job: Job,
    rendered: Iterable[Rendered],
    context: av.VideoCodecContext,
    write: Callable[[av.Packet], None],
    notices: Notices,
    advance: Callable[[int], None],
) -> Tally:
    encoder, tally, span = Encoder(job.encoding, job.source.picture, context, notices), Tally(), None
    first = last = None
    for step, frame in rendered:
        if step.span is not span:
            span = step.span
            tally.frames_in += span.frame.frames_read
            tally.repeats += span.replaces_repeat
            tally.cuts += [round(float(span.end - job.source.zero), 6)] * (span.ends_in_cut and not span.is_last)
        if step.slot and frame is not None:
            for packet in encoder.encode(frame, step.slot):
                write(packet)
            tally.frames_out += 1
            tally.frames_generated += step.is_generated
            first, last = first or step.slot, step.slot
            advance(1)
    for packet in encoder.flush():
        write(packet)
    if first and last:
        tally.duration_seconds = float(last.time + last.duration - first.time)
    return tally


def render_whole(
    job: Job, placed: PlacedModel, muxer: Muxer, notices: Notices, advance: Callable[[int], None]
) -> Tally:
    with Threads() as threads:
        rendered = encoder_pipeline(job, placed, notices).frames(threads=threads)
        return _encode(job, rendered, muxer.context, muxer.write, notices, advance)


def render_segments(
    job: Job,
    placed: PlacedModel,
    folder: SegmentFolder,
    indices: range,
    notices: Notices,
    advance: Callable[[int], None],
) -> None:
    """Renders neighbouring segments in one pass. Only the encoder starts afresh at each edge."""
    starts = folder.starts
    until = starts[indices.stop] if indices.stop < len(starts) else None
    with Threads() as threads:
        rendered = encoder_pipeline(job, placed, notices).frames(starts[indices.start], until, threads)
        groups = itertools.groupby(rendered, lambda item: bisect.bisect_right(starts, item[0].span.start) - 1)
        group = next(groups, None)
        for index in indices:
            context = job.encoding.on_card(placed.device.index).opened_context()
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

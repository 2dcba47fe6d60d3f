"""Which stored segments still fit the plan, after an upgrade that may read, time or encode the input differently.

A segment fits if it has today's stream format, today's frame times, and today's source frames. The frames between
those are not compared, so new weights or a new cut detector cost no finished work.
"""

import bisect
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import cv2

from dain.cancellation import check_cancelled
from dain.media.picture import Layout
from dain.media.planes import plane_views
from dain.media.write.video.encoder import Encoder
from dain.notices import Notices
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.steps import Step

from .folder.segments import SegmentFolder
from .planning.identity import Plan, describe_plan
from .planning.plan import Job
from .worker import frame_of, job_pipeline

_CODECS_WITHOUT_COLOUR_TAGS = ("ffv1", "rawvideo")
_SOFTWARE_DECODERS = {"av1": "libdav1d"}
_COMPARED = Layout("yuv", chroma_shift=(1, 1))
_FRAMES_COMPARED = 8  # In each segment, at most. Each needs an encoder of its own.
_NEARLY_A_SOURCE_FRAME = 0.02  # An output frame up to this t counts as a source frame. At some rates, few are exact.
# A stored frame is compared with today's, in dB. It may score _MARGIN less than the encoder's own loss allows, and
# never needs more than _HIGHEST_PSNR. _LOWEST_PSNR applies where that loss cannot be measured, or the frame is not
# quite a source frame.
_MARGIN, _HIGHEST_PSNR, _LOWEST_PSNR = 10, 45, 27


def has_same_format(stored: Plan, job: Job) -> bool:
    """Whether packets that were encoded by the stored plan can go into this job's stream."""
    today = describe_plan(job)
    return (
        (stored["codec"], stored["pixel_format"]) == (today["codec"], today["pixel_format"])
        and (stored["size"], stored["header"]) == (today["size"], today["header"])
        and (stored["colour"] == today["colour"] or today["codec"] in _CODECS_WITHOUT_COLOUR_TAGS)
    )


def fitting_segments(job: Job, placed: PlacedModel, folder: SegmentFolder, notices: Notices) -> set[int]:
    """The indices of the finished segments that still fit. This reads their source frames, but runs no model."""
    starts = folder.starts
    finished = set(filter(folder.is_finished, range(len(starts))))
    if not finished:
        return set()
    # Cuts and curves change neither times nor source frames.
    settings = dataclasses.replace(job.settings, cuts=False, curves=False)
    pipeline = job_pipeline(dataclasses.replace(job, settings=settings), placed, notices)
    until = next(iter(starts[max(finished) + 1 :]), None)
    steps = pipeline.steps(pipeline.spans(pipeline.source_frames(starts[0])), starts[0], until)
    fitting = {index for index in finished if not folder.summary(index).ticks}  # Unless they turn out to have frames.
    with_frames = (step for step in steps if step.slot)
    for index, group in itertools.groupby(with_frames, lambda step: bisect.bisect_right(starts, step.span.start) - 1):
        fitting.discard(index)
        if index in finished and _fits(job, folder, index, group):
            fitting.add(index)
    return fitting


def _fits(job: Job, folder: SegmentFolder, index: int, steps: Iterable[Step]) -> bool:
    summary, tick_seconds = folder.summary(index), job.encoding.pacing.time_base
    ticks, seconds = sorted(summary.ticks), Fraction(0)
    stored_frames = enumerate(_decoded(job, folder.packets(index)))
    spacing, next_compared = len(ticks) / _FRAMES_COMPARED, 0.0
    try:
        for position, (tick, step) in enumerate(itertools.zip_longest(ticks, steps)):
            check_cancelled()
            if tick is None or not step or not step.slot or abs(tick * tick_seconds - step.slot.time) > tick_seconds:
                return False
            seconds += step.slot.duration
            if position >= next_compared and _shows_source_frame(step):
                next_compared = position + spacing
                stored = next((frame for number, frame in stored_frames if number == position), None)
                if stored is None or not _is_same_picture(job, stored, step):
                    return False
    except av.FFmpegError:
        return False
    return abs(seconds - summary.tally.duration_seconds) <= tick_seconds


def _shows_source_frame(step: Step) -> bool:
    """Whether this output frame can be compared. Second fields cannot: a stored one may have been interpolated."""
    return len(step.moments) == 1 and step.moments[0].t <= _NEARLY_A_SOURCE_FRAME and step.span.frame.frames_read > 0


def _is_same_picture(job: Job, stored: av.VideoFrame, step: Step) -> bool:
    """Whether a stored frame shows today's source frame. That is encoded too, so both have the same conversions."""
    assert step.slot
    picture, encoding = job.source.picture, job.encoding
    encoder = Encoder(encoding, picture, encoding.opened_context(), Notices(quiet=True))
    frame = frame_of(picture, step.moments[0].window.first.picture.arrays)
    (expected,) = _decoded(job, [*encoder.encode(frame, step.slot), *encoder.flush()])
    if step.is_generated or (frame.width, frame.height) != (expected.width, expected.height):
        return _psnr(stored, expected) >= _LOWEST_PSNR
    least_psnr = min(_psnr(frame, expected) - _MARGIN, _HIGHEST_PSNR)
    is_converted = encoding.filters or picture.is_linear  # Then the loss includes the conversion, and says too little.
    return _psnr(stored, expected) >= (max(least_psnr, _LOWEST_PSNR) if is_converted else least_psnr)


def _psnr(first: av.VideoFrame, second: av.VideoFrame) -> float:
    """The PSNR of the worst plane, in YUV 4:2:0. Most video is that already, and converting to RGB would add errors."""
    planes = (plane_views(frame.reformat(format=_COMPARED.name), _COMPARED) for frame in (first, second))
    return min(map(cv2.PSNR, *planes))


def _decoded(job: Job, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    encoding = job.encoding
    name = av.Codec(encoding.codec, "w").canonical_name
    decoder = av.Codec(_SOFTWARE_DECODERS.get(name, name), "r").create("video")
    decoder.width, decoder.height = encoding.picture.width, encoding.picture.height
    decoder.pix_fmt, decoder.extradata = encoding.pixel_format, encoding.header or None
    for packet in itertools.chain(packets, [None]):
        yield from decoder.decode(packet)

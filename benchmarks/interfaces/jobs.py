"""The rows of `interpolate_video` and `interpolate_videos`: each output format, timing option and kind of input."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av

import dain
from dain.jobs.engines.local import cards_of
from dain.jobs.planning.destination import find_destination
from dain.jobs.planning.inputs import find_inputs
from dain.jobs.planning.plan import Job, open_source, plan_job
from dain.jobs.worker import job_pipeline
from dain.media.planes import new_frame, plane_views
from dain.media.write.video.converter import Converter
from dain.notices import Notices
from dain.options import check_options
from dain.pipeline.device.placement import PlacedModel

from . import parts
from .bench import Bench
from .clips import LAP, RATE
from .costs import FULL_HD, QUARTER_HD, Case, Cost, Parts, Row, Size

RAW = "-"  # y4m, into the null device.
Given = Callable[[Bench, int], tuple[Any, dict[str, Any]]]  # The input and the options, for so many frames.


@contextlib.contextmanager
def output_discarded() -> Iterator[None]:
    kept = os.dup(1)
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _plan(bench: Bench, input: Any, output: str, options: dict[str, Any]) -> Job:
    inputs, settings, notices = find_inputs(input), check_options(options), Notices(quiet=True)
    container = find_destination(output, inputs, settings).container
    return plan_job(open_source(inputs, settings, notices), container, settings, cards_of([bench.device]), notices)


def _network(bench: Bench, job: Job, result: dain.Result) -> Cost:
    pairs, renders = result.frames_in - result.repeats, result.frames_generated
    if job.timeline.exposure:  # Each frame is the mean of many.
        pipeline = job_pipeline(job, PlacedModel(bench.model, bench.device), Notices(quiet=True))
        steps = pipeline.steps(pipeline.spans(pipeline.source_frames(job.source.first)), job.source.first, None)
        renders = sum(moment.t != 0 for step in steps for moment in step.moments)
    elif job.source.is_pair:
        pairs = 1
    elif result.frames_out - renders > pairs:  # Each field is a source frame.
        pairs = result.frames_out - renders
    return bench.network(pairs, renders, curves=not job.source.is_pair, is_hand_held=job.source.is_pair)


@functools.lru_cache(8)
def _output_frames(bench: Bench, input: Path, slow: float) -> list[av.VideoFrame]:
    """The frames that the job's encoder gets, for one lap of the input."""
    path = bench.folder / "frames.y4m"
    dain.interpolate_video(input, path, model=bench.model, slow=slow, end=LAP / 2 / RATE, overwrite=True)
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def encoding_alone(bench: Bench, job: Job, count: int) -> Cost:
    input, picture = job.source.files[0], job.source.picture
    # All plain inputs start with the same frames.
    input = bench.clips.video(LAP // 2) if picture.layout.depth == 8 else input
    converter = Converter(job.encoding, picture)
    rendered = _output_frames(bench, input, job.settings.slow)[:count]
    frames = [converter.convert(new_frame(picture, plane_views(frame, picture.layout))) for frame in rendered]
    return parts.encoding(job.encoding, frames, count, bench.empty_folder() / "packets")


def doubling_parts(bench: Bench, count: int) -> Parts:
    """Those of a job with default settings, from the plain video to an MP4."""
    job = _plan(bench, path := bench.clips.video(count), "out.mp4", {})
    return Parts(parts.decoding([path]), bench.network(count - 1, count - 1), encoding_alone(bench, job, 2 * count))


def _job(name: str, frames: int, given: Given, output: str = RAW, size: Size | None = None) -> Row:
    def case(bench: Bench, count: int) -> Case:
        (input, options), results = given(bench, count), []
        options |= {"pipe_format": "y4m"} if output == RAW else {}
        path = RAW if output == RAW else f"{bench.empty_folder()}/{output}"

        def run() -> None:
            with output_discarded():
                results.append(dain.interpolate_video(input, path, model=bench.model, **options))

        def alone() -> Parts:
            job, result = _plan(bench, input, output, options), results[-1]
            written = Cost() if output == RAW else encoding_alone(bench, job, result.frames_out)
            return Parts(parts.decoding(job.source.files), _network(bench, job, result), written)

        return Case(run, alone)

    return Row(name, case, frames, size or (FULL_HD if output == RAW else QUARTER_HD))


def _video(kind: str = "plain", **options: Any) -> Given:
    return lambda bench, count: (bench.clips.video(count, kind), dict(options))


def _ramp(bench: Bench, count: int) -> tuple[Path, dict[str, Any]]:
    return bench.clips.video(count), {"ramp": {0: 1, count / RATE: 0.25}}


def _masked(bench: Bench, count: int) -> tuple[Path, dict[str, Any]]:
    return bench.clips.video(count), {"still_mask": bench.clips.mask()}


def _segments(bench: Bench, count: int) -> tuple[Path, dict[str, Any]]:
    return bench.clips.video(count, "sound"), {"segment_seconds": max(count, LAP) / RATE / 2}


def _photos(bench: Bench, count: int) -> tuple[list[Path], dict[str, Any]]:
    return bench.clips.photos(), {"seconds": count / RATE, "fps": RATE}


def _images(suffix: str) -> Given:
    return lambda bench, count: (bench.clips.images(count, suffix), {})


def _batch(bench: Bench, count: int) -> Case:
    """Two videos."""
    folder, each = bench.empty_folder(), count // 2
    for name in ("first.mkv", "second.mkv"):
        (folder / name).hardlink_to(bench.clips.video(each))

    def run() -> None:
        items = dain.interpolate_videos(folder, folder / "results", model=bench.model)
        assert [item.status for item in items] == ["done"] * 2, items

    return Case(run, lambda: Parts(*(cost * 2 for cost in doubling_parts(bench, each))))


ROWS = [
    _job("to raw", 8 * LAP, _video()),
    _job("to H.264", LAP, _video(), "out.mp4", FULL_HD),
    _job("to H.264, in two segments", 3 * LAP, _segments, "out.mp4"),
    _job("to HEVC", LAP // 2, _video(codec="hevc"), "out.mp4"),
    _job("to AV1", LAP, _video(codec="av1"), "out.mp4"),
    _job("to VP9", 12, _video(), "out.webm"),
    _job("to FFV1", 2 * LAP, _video(lossless=True), "out.mkv"),
    _job("to ProRes", LAP // 2, _video(codec="prores"), "out.mov"),
    _job("to DNxHR", 2 * LAP, _video(), "out.mxf"),
    _job("to GIF", LAP, _video(), "out.gif"),
    _job("to GIF, from HDR", LAP // 2, _video("hdr"), "out.gif"),
    _job("to WebP", 12, _video(), "out.webp"),
    _job("to APNG", LAP, _video(), "out.apng"),
    _job("to PNG images", LAP, _video(), "%04d.png"),
    _job("to JPEG images", 2 * LAP, _video(), "%04d.jpg"),
    _job("to TIFF images", LAP, _video(), "%04d.tif"),
    _job("to EXR images", LAP // 2, _video(), "%04d.exr"),
    _job("to DPX images", 2 * LAP, _video(), "%04d.dpx"),
    _job("--factor 8", LAP, _video(factor=8)),
    _job("--fps 60", 3 * LAP, _video(fps=60)),
    _job("--slow 4, with sound", LAP, _video("sound", slow=4), "out.mp4"),
    _job("--ramp", 3 * LAP, _ramp),
    _job("--loop", 4 * LAP, _video(loop=True)),
    _job("--shutter 180", LAP, _video(shutter=180)),
    _job("--still-mask", 4 * LAP, _masked),
    _job("--dedup", 4 * LAP, _video("repeats", dedup=True)),
    _job("from interlaced video, --factor 4", 2 * LAP, _video("interlaced", factor=4)),
    _job("from 10-bit HDR", 3 * LAP, _video("hdr")),
    _job("from PNG images", LAP, _images(".png")),
    _job("from JPEG images", LAP, _images(".jpg")),
    _job("from two photos", LAP, _photos),
    Row("interpolate_videos", _batch, 2 * LAP, QUARTER_HD),
]

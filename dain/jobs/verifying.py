"""Reads a finished output back, and compares it with the job's plan, before it gets its name."""

from collections.abc import Iterator
from pathlib import Path

import av

from dain.errors import DainError
from dain.jobs.planning.plan import Job
from dain.jobs.results import Tally
from dain.media.extent import Extent, differences, read_extents
from dain.media.write.text.timecode_tags import timecode_fault

_ROUNDING_SECONDS = 0.025  # GIF counts in hundredths.


def check_output(finished: Path, job: Job, tally: Tally, tracks: list[Extent]) -> None:
    try:
        faults = list(_faults(finished, job, tally, tracks))
    except av.FFmpegError as error:
        faults = [f"it cannot be read back ({error.strerror})"]
    if faults:
        raise DainError(f"the output is not as planned: {'; '.join(faults)}. It is kept as {finished}")


def _faults(finished: Path, job: Job, tally: Tally, tracks: list[Extent]) -> Iterator[str]:
    source, timeline = job.source, job.timeline
    if source.end is not None:
        length = float(timeline.output_length(source.first, source.end))
        slack = float(1 / timeline.rate + 2 * timeline.time_map.slowest / source.clock.moving_rate)
        # A loop leaves out a last frame that repeats the first. Where the rate varies, that may be a long one.
        if tally.duration_seconds > length + slack or (
            source.clock.constant and tally.duration_seconds < length - slack
        ):
            yield f"its frames last {tally.duration_seconds:.3f} s, not {length:.3f}"
    if finished.is_dir():
        if (count := sum(image.stat().st_size > 0 for image in finished.iterdir())) != tally.frames_out:
            yield f"it has {count} images, not {tally.frames_out}"
        return
    start = float(timeline.time_map.output_time(source.first))
    video = Extent("video", "the video", start, start + tally.duration_seconds, tally.frames_out)
    video.slack = _ROUNDING_SECONDS
    yield from differences([video, *tracks], read_extents(finished, job.encoding.container))
    if fault := timecode_fault(finished, source, job.encoding):
        yield fault

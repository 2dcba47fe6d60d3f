"""Everything that is decided before the first frame is computed."""

import dataclasses
import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from dain.errors import InputError, RateTooHighError
from dain.media.containers import MXF, Container
from dain.media.read.images.sequences import open_sequence
from dain.media.read.opening import read_failures
from dain.media.read.video.animation_source import AnimationSource, is_webp
from dain.media.read.video.file_source import FileSource, Scanner
from dain.media.read.video.pipe_source import PipeSource
from dain.media.read.video.scan import scan_file
from dain.media.source import Source
from dain.media.write.tracks import Part
from dain.media.write.video.choosing import choose_encoding, stays_lossless
from dain.media.write.video.encoding import Encoding, Pacing
from dain.notices import Notices
from dain.options import Settings
from dain.timing.timeline import Timeline, plan_timeline

from .inputs import Inputs
from .photo_clips import fit_images
from .reading import prepare_source, stop_time

# A segment holds up to so many of x264's longest GOPs, so that splitting adds hardly a keyframe. On a CPU it holds only
# about a minute's work.
_GOP_FRAMES, _GOPS_PER_SEGMENT, _PIXELS_PER_CPU_SEGMENT = 250, 8, 500 * 1920 * 1088
_UNCOMPRESSED = ("rawvideo", "bmp", "dpx", "v210", "r210", "r10k")
_MIN_FRAMES_PER_SEGMENT = 48
_MAX_SEGMENTS = 100_000
_UNNOTICED_SECONDS = Fraction(1, 10)
_MIN_TICKS_PER_SECOND, _MAX_TICKS_PER_SECOND = 10_000, 4_000_000


@dataclass(frozen=True)
class Job:
    """A planned job. It can be pickled, so any worker that can read the input can render any segment."""

    source: Source
    settings: Settings
    timeline: Timeline
    encoding: Encoding
    stop: Fraction | None = None  # The source time at which `--last stop` ends all tracks.

    @property
    def part(self) -> Part:
        source = self.source
        start = source.origin if source.origin != source.zero else None
        end = min((time for time in (source.trimmed_end, self.stop) if time is not None), default=None)
        return Part(self.timeline.time_map, start, end, ends_with_video=self.timeline.stops)

    @property
    def frames_total(self) -> int | None:
        source, timeline = self.source, self.timeline
        if source.end is None or source.frame_count is None:
            return None
        if timeline.parts and not (timeline.stops and source.clock.constant):
            return source.frame_count * timeline.parts - timeline.stops * (timeline.parts - 1)
        end = source.end if self.stop is None else self.stop
        return max(1, round(timeline.output_length(source.first, end) * timeline.rate))

    def segment_starts(self, workers: int, on_cpu: bool) -> list[Fraction]:
        """Source times that split the job into equal parts, so that each worker gets as many as the next."""
        source, total = self.source, self.frames_total
        if source.end is None or total is None:
            return [source.first]
        length = source.end - source.first
        if step := self.settings.segment_seconds:
            count = math.ceil(length / step)
            if count > _MAX_SEGMENTS:
                raise InputError(f"--segment-seconds would make {count} segments, and the limit is {_MAX_SEGMENTS}")
        else:
            count = self._segment_count(total, workers, on_cpu)
            count = max(1, min(count, total // _MIN_FRAMES_PER_SEGMENT, source.frame_count or 1))
            step = length / count
        return [source.first + index * step for index in range(count)]

    def _segment_count(self, frames: int, workers: int, on_cpu: bool) -> int:
        gops, picture = _GOPS_PER_SEGMENT, self.source.picture
        if self.encoding.codec in _UNCOMPRESSED:
            if workers == 1 and not on_cpu:  # A GPU makes such frames again sooner than a disk stores and joins them.
                return 1
        elif on_cpu:
            gops = max(1, min(gops, _PIXELS_PER_CPU_SEGMENT // (_GOP_FRAMES * picture.width * picture.height)))
        each = frames / (gops * _GOP_FRAMES * workers)
        return workers * (math.ceil(each) if each >= 1.5 else 1)


def open_source(
    inputs: Inputs, settings: Settings, notices: Notices, scanner: Scanner = scan_file, folder: Path | None = None
) -> Source:
    """A caller who opens one file many times may pass a `scanner` that remembers its scans.

    A caller who handles NeedsFileError passes the `folder` in which a pipe may keep a copy of itself.
    """
    with read_failures(inputs.name):
        if inputs.kind == "pipe":
            return PipeSource(next(iter(inputs.files), None), settings, notices, folder)
        if inputs.kind == "images":
            return open_sequence(inputs.name, inputs.files, settings, notices)
        if is_webp(inputs.files[0]):
            return AnimationSource(inputs.files[0], settings, notices)
        return FileSource(inputs.files[0], settings, notices, scanner, inputs.name)


def _plan_timeline(source: Source, container: Container, settings: Settings, notices: Notices) -> Timeline:
    """Plans the output's frame times. Stills are only held, so rates and their limits come from the parts that move."""
    clock = source.clock
    pulldown_rate = clock.pulldown_rate if settings.fields in ("auto", "telecine") else None
    timeline = plan_timeline(settings, pulldown_rate or clock.moving_rate, source.origin, source.first, source.zero)
    timeline = dataclasses.replace(timeline, parts=None) if pulldown_rate else timeline
    timeline = dataclasses.replace(
        timeline, shortest=container.shortest_frame, still=clock.still, step=1 / clock.moving_rate
    )
    asked = f"{float(timeline.rate):g}"
    if container.is_animation:
        fastest = 1 / container.shortest_frame
        if timeline.rate > fastest:
            reason = f"players slow down any {container.label} that is faster"
            notices.add(f"made {fastest} frames a second, not {asked}, because {reason}")
            return dataclasses.replace(timeline, rate=fastest, parts=None)
        if timeline.parts and (clock.shortest_step or 1) * timeline.time_map.slowest < container.shortest_frame:
            reason = f"players slow down short {container.label} frames"
            notices.add(f"converted the varying frame rate to {asked} a second, as {reason}")
            return dataclasses.replace(timeline, parts=None)
    if container.rates and timeline.rate not in container.rates:
        rates = ", ".join(f"{float(rate):.5g}" for rate in sorted(container.rates))
        cure = f"write .mov, or give --fps one of {rates}"
        raise InputError(f"{container.label} cannot hold {asked} frames a second; {cure}")
    if container.has_constant_rate:
        if timeline.parts and not clock.snaps and not clock.constant:
            notices.add(f"converted the varying frame rate to {asked} a second, as {container.label} has no times")
        return dataclasses.replace(timeline, parts=None)
    if timeline.parts:
        timeline = dataclasses.replace(timeline, rate=timeline.rate * clock.rate / clock.moving_rate)
    if timeline.rate * container.shortest_frame > 1:
        fastest = 1 / container.shortest_frame
        cause = f"{container.label} counts milliseconds, so it holds at most {fastest} frames a second, not {asked}"
        is_lossless = settings.lossless or stays_lossless(source, container, settings)
        cure = f"write .mp4 or .mov{' with --lossless' * is_lossless}, or give a lower --fps"
        raise RateTooHighError(f"{cause}; {cure}", is_lossless)
    return timeline


def plan_job(source: Source, container: Container, settings: Settings, cards: tuple[int, ...], notices: Notices) -> Job:
    # The job keeps the user's own settings, because they are its identity.
    asked, settings = settings, fit_images(source, container, settings, notices)
    prepare_source(source, settings, notices)
    if container == MXF:  # All its tracks start with the first frame.
        if (early := source.first - source.origin) > _UNNOTICED_SECONDS:
            notices.add(f"cut the {float(early):.2f} s before the first frame, as MXF starts with its pictures")
        source.origin = source.first
    timeline = _plan_timeline(source, container, settings, notices)
    if settings.loop and source.end is not None:
        timeline = timeline.looping_at(source.end)
    constant = timeline.parts is None or source.clock.constant
    time_base = 1 / timeline.rate if container.has_constant_rate else _time_base(source, timeline, constant)
    timeline = dataclasses.replace(timeline, longest=container.longest_frame(time_base))
    pacing = Pacing(timeline.rate, time_base, constant)
    encoding = choose_encoding(source, container, pacing, settings, cards, notices)
    return Job(source, asked, timeline, encoding, stop_time(source, timeline, settings))


def _time_base(source: Source, timeline: Timeline, constant: bool) -> Fraction:
    """The output's time base. Every frame lasts whole ticks, and they are fine enough to keep the sound in sync."""
    ticks = timeline.rate.numerator
    if not constant:
        source_ticks = math.lcm(
            source.clock.time_base.denominator, source.clock.rate.numerator if source.clock.snaps else 1
        )
        ticks = source_ticks * (timeline.parts or 1) * timeline.time_map.slowest.denominator
        ticks = ticks if ticks <= _MAX_TICKS_PER_SECOND else _MAX_TICKS_PER_SECOND
    while ticks < _MIN_TICKS_PER_SECOND:
        ticks *= 2
    if ticks >= 2**31:
        raise InputError(f"the frame rate {timeline.rate} is too fine a fraction to store; give --fps a simpler one")
    return Fraction(1, ticks)

"""What video files and pipes share: the chosen part, the picture's format, and the way from packets to planes."""

import bisect
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from dain.errors import InputError
from dain.media.ffmpeg import exact, further_videos
from dain.media.picture import PictureFormat
from dain.media.planes import describe, layout_of
from dain.media.source import Frames, Source
from dain.notices import Notices, clock_time
from dain.options import Settings, check_size
from dain.timing.spans import SourceFrame

from .conform import Conformer, TimedFrame, format_name, looks_alike
from .crop import Crop, read_crop
from .decoder import TickedFrame
from .editing_tags import find_tag, read_timecode, stored_count
from .format_changes import FormatChange, common_format

# A cut moves on to the next frame, unless that is more than so many ordinary frames or seconds away.
_CUT_SLACK_FRAMES, _CUT_SLACK_SECONDS = Fraction(3, 2), Fraction(1)
# A frame with a time before the last is moved, but no more than one frame in so many, after the first few.
_FRAMES_PER_STRAY, _FIRST_STRAYS = 20, 3
_MOST_TIED_FRAMES, _LONGEST_TIED_FRAME = 16, Fraction(1, 10)
_ANIMATION_CODECS = ("gif", "apng")
_PROGRESSIVE_CODECS = (*_ANIMATION_CODECS, "vp8", "vp9", "av1", "theora")


def _spread(tied: list[av.VideoFrame], start: Fraction, end: Fraction) -> Iterator[TimedFrame]:
    """Frames that are no later than the one before, as in a recorder's burst, share its interval, short of a still."""
    for number, frame in enumerate(tied, 1):
        yield start + number * min((end - start) / (len(tied) + 1), _LONGEST_TIED_FRAME), frame


class ContainerSource(Source):
    def __init__(self, name: str, files: list[Path], settings: Settings) -> None:
        super().__init__(name, files)
        if settings.input_fps is not None:
            raise InputError(f"--input-fps is for images, and {name} has its own times; --slow changes its speed")
        self._settings = settings

    def _format_changes(self) -> list[FormatChange]:
        """The stream's first format and its changes, as far as they are known. It may be empty if there are none."""
        return []

    def _find_zero(self, video: av.VideoStream, first_frame: Fraction) -> None:
        self._video_start = first_frame
        others = (*video.container.streams.audio, *video.container.streams.subtitles, *further_videos(video))
        starts = [
            other.start_time * other.time_base for other in others if other.start_time is not None and other.time_base
        ]
        # Sound that starts before 0 is the codec's run-in, which is not meant to be heard.
        self.zero = min([first_frame, *(max(start, Fraction(0)) for start in starts)])

    def _cut(self, asked: Fraction, next_frame: Fraction) -> Fraction:
        """Where a part starts or ends. A still is cut in two, and then the rate is no longer constant."""
        if next_frame - asked <= min(_CUT_SLACK_FRAMES / self.clock.moving_rate, _CUT_SLACK_SECONDS):
            return next_frame
        self.clock = dataclasses.replace(self.clock, constant=False)
        return asked

    def _choose_part(self, time_of: Callable[[int], Fraction], count: int) -> range:
        """The chosen frames. `time_of(count)` is where the last one ends. Sets `end` and `trimmed_end`."""
        settings, self.end = self._settings, time_of(count)
        first, limit = (settings.start_frame or 1) - 1, min(settings.end_frame or count, count)
        if settings.start:
            first = bisect.bisect_left(range(count), self.zero + settings.start, key=time_of)
            if first and self._cut(self.zero + settings.start, time_of(first)) < time_of(first):
                first -= 1
        if settings.end:
            limit = bisect.bisect_left(range(count), self.zero + settings.end, key=time_of)
        if first >= limit:
            raise self._no_frames()
        if settings.end:
            self.end = self._cut(self.zero + settings.end, time_of(limit))
            # Sound that outlasts the video ends where it was asked to.
            self.trimmed_end = max(self.end, self.zero + settings.end)
        elif limit < count:
            self.trimmed_end = self.end = time_of(limit)
        return range(first, limit)

    def _start_at(self, first_frame: Fraction) -> None:
        """The first frame may be a still that began before the chosen part."""
        settings, self._first_frame = self._settings, first_frame
        self.first = max(first_frame, self.zero + settings.start) if settings.start else first_frame
        self.origin = self.first if settings.start or (settings.start_frame or 1) > 1 else self.zero

    def _begin(
        self, container: InputContainer, stream: av.VideoStream, time: Fraction, frame: av.VideoFrame, notices: Notices
    ) -> None:
        """Learns the format from the first frame of the chosen part."""
        check_size(frame.width, frame.height, self.name)
        self._start_at(time)
        self.codec_name = stream.codec_context.codec.canonical_name
        self._read_labels(container, stream, notices)
        self.may_have_fields = self.codec_name not in _PROGRESSIVE_CODECS and not frame.format.has_palette
        self._coded = describe(frame, exact(stream.sample_aspect_ratio))
        self._choose_format(notices)
        self._crop = read_crop(container, stream, self._coded)
        self.picture = self._crop.shown(self._coded)
        if self._crop != Crop():
            size = f"{self.picture.width}x{self.picture.height}"
            notices.add(f"cropped the picture to the {size} that {self.name} says to show")
        if layout_of(frame.format.name).depth > 16:
            if self._settings.lossless:
                raise InputError(f"{self.name} holds {frame.format.name} samples, and --lossless keeps at most 16 bits")
            notices.add(f"converted {frame.format.name} samples to 16 bits")

    def _master_format(self, container: InputContainer) -> str | None:
        """For lossless video. Animations are made for viewing, and raw streams only carry frames between programs."""
        kind = container.format.name.split(",")[0]
        is_raw_stream = kind == "yuv4mpegpipe" or (self.codec_name == "rawvideo" and not self.files)
        if is_raw_stream or self.codec_name in _ANIMATION_CODECS:
            return None
        if kind == "mov" and container.metadata.get("major_brand", "qt").strip() != "qt":
            return "mp4"
        return "webm" if kind == "matroska" and self.codec_name in ("vp9", "av1") else kind

    def _choose_format(self, notices: Notices) -> None:
        """One for the whole chosen part. A pipe's later formats are not known yet, so it begins with its first."""
        if not (first := self._format_at(self._first_frame)):
            return
        timed = ((self.clock.seconds(tick), picture) for tick, picture in self._format_changes()[1:])
        end = self._first_frame if self.end is None else self.end
        starts = [(self._first_frame, first), *(item for item in timed if self._first_frame < item[0] < end)]
        ends = [*(time for time, _ in starts[1:]), end]
        runs = [(picture, until - time) for (time, picture), until in zip(starts, ends, strict=True)]
        self._coded = common_format(self._coded, runs)
        for (_, before), (time, after) in itertools.pairwise(starts):
            self._report_change(before, after, time, notices)

    def _format_at(self, time: Fraction) -> PictureFormat | None:
        if not (changes := self._format_changes()):
            return None
        passed = bisect.bisect_right(changes, time, lo=1, key=lambda change: self.clock.seconds(change.tick))
        return changes[passed - 1].picture

    def _report_change(self, before: PictureFormat, after: PictureFormat, time: Fraction, notices: Notices) -> None:
        if looks_alike(before, after):
            return
        at = clock_time(time - self.zero)
        check_size(after.width, after.height, f"{self.name} at {at}")
        change = f"{self.name} changes from {format_name(before, after)} to {format_name(after, before)} at {at}"
        if self._settings.lossless:
            raise InputError(f"{change}, which one lossless stream cannot hold; take each part with --start and --end")
        # If it could become the job's format by lasting long enough.
        if not looks_alike(self._coded, common_format(self._coded, [(self._coded, Fraction(0)), (after, Fraction(1))])):
            self.start_again_as_file()
        chosen = format_name(self._coded, after if looks_alike(before, self._coded) else before)
        notices.add(f"{change}; frames of another format were converted to {chosen}", topic="format change")

    def _read_labels(self, container: InputContainer, stream: av.VideoStream, notices: Notices) -> None:
        self.profile, self.reel = stream.profile, find_tag(container, stream, "reel_name")
        if text := find_tag(container, stream, "timecode"):
            rate, count = self.clock.moving_rate, stored_count(self.files[0]) if self.files else None
            if timecode := read_timecode(text, rate, count):
                self.timecode = timecode.after(self.first - self._video_start, rate)
            else:
                notices.add(f"dropped the timecode {text!r}, which is not valid")

    def _add_side_data(self, frame: av.VideoFrame) -> None:
        """Only FFmpeg's own decoder is told of the container's rotation and HDR data, and it does not decode alpha."""
        told = describe(frame, None)
        self._coded = dataclasses.replace(
            self._coded,
            display_matrix=told.display_matrix,
            mastering_display=told.mastering_display,
            light_level=told.light_level,
        )
        self.picture = self._crop.shown(self._coded)

    def _report_late_streams(self, count: int, notices: Notices) -> None:
        if count:
            cure = "" if self.files else "; name the file instead of piping it"
            notices.add(f"dropped {count} of the tracks of {self.name}, which begin too late to be found{cure}")

    def _no_frames(self) -> InputError:
        if self._settings.start or self._settings.start_frame or self._settings.end:
            length = "" if self.end is None else f"; it lasts {clock_time(self.end - self.zero)}"
            return InputError(f"{self.name} has no frames in the chosen part{length}")
        return self._undecodable()

    def _undecodable(self) -> InputError:
        return InputError(f"{self.name} is truncated or damaged: none of its frames decode")

    def _report_damage(self, time: Fraction, cause: str, notices: Notices) -> None:
        if self.trimmed_end is None or time < self.trimmed_end:
            notices.damage(self.name, cause, time - self.zero, self._settings.allow_damage)

    def _in_order(self, decoded: Iterable[TickedFrame], notices: Notices) -> Iterator[TimedFrame]:
        last: Fraction | None = None
        strays, tied = 0, list[av.VideoFrame]()
        for count, (tick, frame) in enumerate(decoded):
            time = self.clock.seconds(tick)
            if last is None or time > last:
                yield from _spread(tied, last or Fraction(0), time)
                last, tied = time, []
                yield time, frame
            elif len(tied) < _MOST_TIED_FRAMES and strays + (time < last) <= _FIRST_STRAYS + count // _FRAMES_PER_STRAY:
                strays += time < last
                tied.append(frame)
            else:
                self._report_damage(last, f"its times {'stand still' if time == last else 'run backwards'}", notices)
        if tied and last is not None:
            yield from _spread(tied, last, self._own_end(last, tied[-1]))

    def _planes(self, decoded: Iterable[TimedFrame], notices: Notices, is_live: bool = False) -> Frames:
        """Each frame waits for the next, which tells its end. A live one goes on at once, with a guess."""
        conformer, is_first = Conformer(self._coded), True
        held: SourceFrame | None = None
        for time, frame in decoded:
            if time < self._first_frame:
                continue
            if not is_first and self.trimmed_end is not None and time >= self.trimmed_end:
                if held:
                    end = self._cut(self.trimmed_end, time) if self.end is None else self.end
                    yield dataclasses.replace(held, end=end)
                return
            if held:
                yield dataclasses.replace(held, end=time)
            before, planes = conformer.found, conformer.planes(frame, self._format_at(time))
            if conformer.found is not before and not is_first:
                self._report_change(before, conformer.found, time, notices)
            planes = self._crop.apply(planes, self.picture)
            held = SourceFrame(max(time, self.first), self._own_end(time, frame), planes, conformer.top_first(frame))
            is_first = False
            if is_live:
                yield held
                held = None
        if held:
            yield held

    def _own_end(self, time: Fraction, frame: av.VideoFrame) -> Fraction:
        """Where a frame ends if no other follows."""
        return self.end if self.end is not None and self.end > time else time + 1 / self.clock.rate

"""What video files and pipes share: the chosen part, the picture's format, and the way from packets to planes."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from dain.errors import InputError
from dain.media.planes import describe, layout_of, unkept_side_data
from dain.media.source import Frames, Source
from dain.notices import Notices, clock_time
from dain.options import Settings, check_size
from dain.timing.timeline import SourceFrame

from .conform import Conformer, Decoded, deinterlace
from .decoder import Ticked


class ContainerSource(Source):
    def __init__(self, name: str, files: list[Path], settings: Settings) -> None:
        super().__init__(name, files)
        if settings.input_fps is not None:
            raise InputError(f"--input-fps is for images, and {name} has its own times; --slow changes its speed")
        self._settings = settings

    def _find_zero(self, container: InputContainer, first_frame: Fraction) -> None:
        others = (*container.streams.audio, *container.streams.subtitles)
        starts = [
            other.start_time * other.time_base for other in others if other.start_time is not None and other.time_base
        ]
        # Sound that starts before 0 is the codec's run-in, which is not meant to be heard.
        self.zero = min([first_frame, *(max(start, Fraction(0)) for start in starts)])

    def _begin(self, stream: av.VideoStream, time: Fraction, frame: av.VideoFrame, notices: Notices) -> None:
        """Learns the format from the first frame of the chosen part."""
        check_size(frame.width, frame.height, self.name)
        self.first = time
        self.origin = time if self._settings.start or (self._settings.start_frame or 1) > 1 else self.zero
        self.codec_name = stream.codec_context.codec.canonical_name
        self.picture = describe(frame, stream.sample_aspect_ratio)
        for what in unkept_side_data(frame):
            notices.add(f"dropped {what}")
        if layout_of(frame.format.name).depth > 16:
            if self._settings.lossless:
                raise InputError(f"{self.name} holds {frame.format.name} samples, and --lossless keeps at most 16 bits")
            notices.add(f"converted {frame.format.name} samples to 16 bits")

    def _no_frames(self) -> InputError:
        if self._settings.start or self._settings.start_frame or self._settings.end:
            length = "" if self.end is None else f"; it lasts {clock_time(self.end - self.zero)}"
            return InputError(f"{self.name} has no frames in the chosen part{length}")
        return InputError(f"{self.name} is truncated or damaged: none of its frames decode")

    def _report_damage(self, time: Fraction, cause: str, notices: Notices) -> None:
        if self.trimmed_end is None or time < self.trimmed_end:
            notices.damage(self.name, cause, time - self.zero, self._settings.allow_damage)

    def _in_order(self, decoded: Iterable[Ticked], notices: Notices) -> Iterator[Decoded]:
        last: Fraction | None = None
        for tick, frame in decoded:
            time = self.clock.seconds(tick)
            if last is None or time > last:
                last = time
                yield time, frame
            elif time == last:
                at = clock_time(time - self.zero)
                notices.add(f"dropped frames that have the same time as the one before, first at {at}", "same time")
            else:
                self._report_damage(last, "its times run backwards", notices)

    def _planes(self, decoded: Iterable[Decoded], notices: Notices) -> Frames:
        conformer = Conformer(self.picture, self.name, notices, self._settings.lossless)
        held: SourceFrame | None = None
        for time, frame in deinterlace(decoded, notices):
            if time < self.first:
                continue
            if held:
                yield SourceFrame(held.time, time, held.picture)
                held = None
            if self.trimmed_end is not None and time >= self.trimmed_end:
                return
            held = SourceFrame(time, self._own_end(time, frame), conformer.planes(frame, time - self.zero))
        if held:
            yield held

    def _own_end(self, time: Fraction, frame: av.VideoFrame) -> Fraction:
        """Where a frame ends if no other follows."""
        return self.end if self.end is not None and self.end > time else time + 1 / self.clock.rate

"""Standard input, or a named pipe, as the input. It is read once, as it comes."""

import collections
import itertools
import os
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from dain.errors import InputError
from dain.media.source import Frames, TrackFeed
from dain.notices import Notices
from dain.options import Settings
from dain.timing.clock import Clock

from .container_source import ContainerSource
from .decoder import decode
from .opening import PipeReader, interruptible, main_video, open_pipe
from .scan import Audit, stated_rates


class PipeSource(ContainerSource):
    def __init__(self, path: Path | None, settings: Settings, notices: Notices) -> None:
        super().__init__("standard input" if path is None else str(path), [], settings)
        if settings.start_frame or settings.end_frame:
            raise InputError("a pipe's frames cannot be counted beforehand; use --start and --end")
        if path is None and os.isatty(0):
            raise InputError("standard input is a terminal; pipe y4m or Matroska into it")
        self.end = self.frame_count = self.identity = None
        self._notices = notices
        interruptible(self._open, path)

    def _open(self, path: Path | None) -> None:
        self._file = open(0 if path is None else path, "rb", buffering=0, closefd=path is not None)  # noqa: SIM115
        self._reader = PipeReader(self._file.fileno())
        container = open_pipe(self._reader, self.name)
        stream = main_video(container, self.name)
        self._tracks = _PipeTracks(container, stream.index)
        self.zero, rate = Fraction(0), [*stated_rates(stream), Fraction(25)][0]
        ticked = decode(container, stream, self._packets(container, stream), self._on_damage)
        self.clock = Clock(stream.time_base or Fraction(1), 0, rate, snaps=False, constant=False)
        if (head := next(ticked, None)) is None:
            raise self._no_frames()
        constant = container.format.name == "yuv4mpegpipe"
        self.clock = Clock(self.clock.time_base, head[0], rate, snaps=True, constant=constant)
        self._find_zero(container, self.clock.seconds(head[0]))
        if self._settings.end:
            self.trimmed_end = self.zero + self._settings.end
        decoded = self._in_order(itertools.chain([head], ticked), self._notices)
        for time, frame in decoded:
            if time >= self.zero + (self._settings.start or 0):
                if self.trimmed_end is not None and time >= self.trimmed_end:
                    break
                self._begin(stream, time, frame, self._notices)
                self._decoded = itertools.chain([(time, frame)], decoded)
                return
            self._tracks.forget_before(time)
        raise self._no_frames()

    def _on_damage(self, tick: int, cause: str) -> None:
        self._report_damage(self.clock.seconds(tick), cause, self._notices)

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        audit, cause = Audit(container, stream), None
        try:
            for packet in container.demux():
                if packet.size:
                    audit.see(packet)
                    if packet.stream_index == stream.index:
                        yield packet
                    else:
                        self._tracks.waiting.append(packet)
        except av.FFmpegError as error:
            cause = error.strerror
        if cause := cause or audit.shortfall(self._reader.count):
            self._report_damage(audit.video_end, cause, self._notices)

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        return self._planes(self._decoded, notices)

    def open_tracks(self) -> TrackFeed:
        return self._tracks

    def _own_end(self, time: Fraction, frame: av.VideoFrame) -> Fraction:
        stated = frame.duration * self.clock.time_base
        return time + (stated if stated > 1 / self.clock.rate + self.clock.tolerance else 1 / self.clock.rate)


class _PipeTracks(TrackFeed):
    """The decoder's thread leaves packets here as it meets them, so they are never far ahead."""

    def __init__(self, container: InputContainer, video_index: int) -> None:
        self.container = container
        self.video_index = video_index
        self.waiting: collections.deque[av.Packet] = collections.deque()

    def forget_before(self, time: Fraction) -> None:
        def is_over(packet: av.Packet) -> bool:
            return packet.stream.type == "audio" and (packet.pts or 0) * packet.time_base < time - 1

        self.waiting = collections.deque(itertools.filterfalse(is_over, self.waiting))

    def until(self, time: Fraction | None) -> Iterator[av.Packet]:
        while self.waiting:
            yield self.waiting.popleft()

    def close(self) -> None:
        """The decoder's thread may still be waiting on the pipe, so the container closes when that lets go."""
        self.waiting = collections.deque(maxlen=0)

"""Standard input, or a named pipe, as the input. It is read as it comes.

Some things, such as a larger picture or a new track, change the output from its start. For those, a compressed stream
is copied as it passes, so that the job can start again from a file.
"""

import contextlib
import io
import itertools
import os
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from dain.errors import DainError, InputError, NeedsFileError
from dain.media.ffmpeg import exact, is_after
from dain.media.read.edit_lists import edit_list_delay, misread_edits
from dain.media.read.metadata.captions import logging_captions, may_hold_captions
from dain.media.read.metadata.gathering import video_metadata
from dain.media.read.opening import check_not_encrypted, count_new_streams, demux, main_video, open_pipe
from dain.media.read.pipe_reader import PipeReader, interruptible
from dain.media.source import Frames, TrackReader
from dain.notices import Notices
from dain.options import Settings
from dain.timing.clock import Clock

from .animation_source import count_plays
from .conform import TimedFrame
from .container_source import ContainerSource
from .decoder import decode
from .discontinuities import DiscontinuityFixer
from .format_changes import FormatChange, FormatSurvey
from .frame_times import stated_rates
from .lossless import LosslessSurvey
from .program_stream import is_timed_by_headers, rate_in_headers, without_borrowed_times
from .track_packets import PipeTrackReader, SampleTrackReader
from .truncation import TruncationCheck

# Video packets that are read ahead, so that a trial has some sound to work on.
_PACKETS_AHEAD, _LIVE_PACKETS_AHEAD = 12, 2
_INTERLEAVING_SECONDS = 5  # How far a track's packets may lie behind the video's.


class PipeSource(ContainerSource):
    def __init__(self, path: Path | None, settings: Settings, notices: Notices, folder: Path | None = None) -> None:
        """`folder` is for the copy. With none, the job cannot start again."""
        super().__init__("standard input" if path is None else str(path), [], settings)
        if settings.start_frame or settings.end_frame:
            raise InputError("a pipe's frames cannot be counted beforehand; use --start and --end")
        if path is None and os.isatty(0):
            raise InputError("standard input is a terminal; pipe y4m or Matroska into it")
        self.end = self.frame_count = self.identity = None
        self._notices = notices
        interruptible(self._open, path, None if settings.live else folder)

    def _open(self, path: Path | None, folder: Path | None) -> None:
        self._file = open(0 if path is None else path, "rb", buffering=0, closefd=path is not None)  # noqa: SIM115
        self._reader = PipeReader(self._file.fileno(), folder)
        container = open_pipe(self._reader, self.name, self._settings.live)
        stream, header = main_video(container, self.name), io.BytesIO(self._reader.take_header())
        self._tracks = PipeTrackReader(container, stream)
        self._formats, self._lossless = FormatSurvey(container, stream), LosslessSurvey(stream)
        self.zero, rate = Fraction(0), [*stated_rates(stream), Fraction(25)][0]
        self.clock = Clock(exact(stream.time_base) or Fraction(1), 0, rate, snaps=False, constant=False)
        self._demuxed = DiscontinuityFixer(container, stream.index).mend(demux(container))
        if misread_edits(container, header, self.name):
            self.start_again_as_file()
        packets = without_borrowed_times(stream, self._packets(container, stream))
        count = _LIVE_PACKETS_AHEAD if self._settings.live else _PACKETS_AHEAD
        if is_timed_by_headers(stream):
            ahead = list(itertools.islice(packets, _PACKETS_AHEAD))
            rate = rate_in_headers(stream, ahead) or rate
        else:
            ahead = list(itertools.islice(packets, count if container.streams.audio else 0))
        packets = itertools.chain(iter(ahead), packets)
        # Each of a decoder's threads holds a frame back.
        ticked = decode(container, stream, packets, self._on_damage, threaded=not self._settings.live)
        if (head := next(ticked, None)) is None:
            raise self._no_frames()
        constant, delay = container.format.name == "yuv4mpegpipe", edit_list_delay(stream, head[0])
        self.clock = Clock(self.clock.time_base, head[0], rate, snaps=True, constant=constant, delay=delay)
        self._find_zero(stream, self.clock.seconds(head[0]))
        if self._settings.end:
            self.trimmed_end = self.zero + self._settings.end
        decoded = self._in_order(itertools.chain([head], ticked), self._notices)
        decoded = logging_captions(decoded, stream, self.captions)
        start, chosen = self.zero + (self._settings.start or 0), list[TimedFrame]()
        for time, frame in decoded:
            if time >= start:
                is_in_still = chosen and self._cut(start, time) < time
                chosen = [*(chosen if is_in_still else ()), (time, frame)]
                break
            chosen = [(time, frame)]
            self._tracks.forget_before(time)
        else:
            chosen = [last for last in chosen if self._cut(start, self._own_end(*last)) < self._own_end(*last)]
        if not chosen or (self.trimmed_end is not None and chosen[0][0] >= self.trimmed_end):
            raise self._no_frames()
        self._begin(container, stream, *chosen[0], self._notices)
        self.master_format = self._master_format(container) if self._lossless.is_lossless else None
        if self.codec_name in ("gif", "apng"):
            self.plays = count_plays(header)
        self.metadata = video_metadata(container, stream, chosen[0][1], header, self.name, self._notices)
        if self._tracks.videos:
            self.start_again_as_file()
        if any(map(may_hold_captions, container.streams)):
            self.start_again_as_file()
            self._notices.add(
                "dropped any closed captions that have a track of their own; name the file instead of piping it"
            )
        if not self._formats.finds_changes:
            self._reader.discard_copy()
        self._decoded = itertools.chain(iter(chosen), decoded)

    def start_again_as_file(self) -> None:
        if self._reader.copy:
            interruptible(self._read_rest)
            if not self._reader.copy:
                raise DainError(f"{self.name} must be read twice, and there is no room for a copy; save it to a file")
            raise NeedsFileError(self.name, self._reader.copy)

    def _read_rest(self) -> None:
        """Only as far as the chosen part goes, as a broadcast never ends. Damage is for the next run to report."""
        end = None if self.trimmed_end is None else self.trimmed_end + _INTERLEAVING_SECONDS
        with contextlib.suppress(av.FFmpegError):
            for packet in self._demuxed:
                if packet.stream_index == self._tracks.video_index and is_after(packet, end):
                    break

    def _on_damage(self, tick: int, cause: str) -> None:
        self._report_damage(self.clock.seconds(tick), cause, self._notices)

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        truncation, cause = TruncationCheck(container, stream), None
        try:
            for packet in self._demuxed:
                if packet.size:
                    truncation.see(packet)
                    if packet.stream_index == stream.index:
                        check_not_encrypted(packet, self.name)
                        self._formats.add(packet)
                        self._lossless.add(packet)
                        yield packet
                    else:
                        self._tracks.waiting.append(packet)
        except av.FFmpegError as error:
            cause = error.strerror
        if cause := cause or truncation.shortfall(self._reader.count):
            self._report_damage(truncation.video_end, cause, self._notices)
        if late := count_new_streams(container):
            self.start_again_as_file()
            self._report_late_streams(late, self._notices)

    def _format_changes(self) -> list[FormatChange]:
        return self._formats.changes()

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        return self._planes(self._decoded, notices, self._settings.live)

    def open_tracks(self) -> TrackReader:
        return self._tracks

    def open_samples(self) -> TrackReader:
        return SampleTrackReader(self._tracks, list(self._tracks.waiting), owns=False)

    def _own_end(self, time: Fraction, frame: av.VideoFrame) -> Fraction:
        stated = frame.duration * self.clock.time_base
        end = time + (stated if stated > 1 / self.clock.rate + self.clock.tolerance else 1 / self.clock.rate)
        return end if self.trimmed_end is None else self._cut(self.trimmed_end, end)

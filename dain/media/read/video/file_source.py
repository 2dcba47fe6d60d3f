"""A video file as the input."""

import bisect
import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from dain.errors import InputError
from dain.media.ffmpeg import alpha_stream
from dain.media.read.metadata.captions import logging_captions
from dain.media.read.metadata.gathering import video_metadata
from dain.media.read.opening import demux, main_video, open_file
from dain.media.source import Frames, TrackReader
from dain.notices import Notices, clock_time
from dain.options import Settings

from .alpha import with_alpha
from .animation_source import count_plays
from .conform import TimedFrame
from .container_source import ContainerSource
from .decoder import TickedFrame, decode, has_side_alpha
from .discontinuities import shifted_video
from .editing_tags import dnxhd_profile
from .format_changes import FormatChange
from .frame_times import Keyframe
from .nvdec import working_nvdec
from .program_stream import with_own_times, without_borrowed_times
from .scan import Scan, scan_file
from .track_packets import FileTrackReader, SampleTrackReader

# Frames decoded ahead of those asked for: the one that shows at that time, and one to spare.
_PRE_ROLL_FRAMES = 2
_LATEST_STRAY = 4  # A frame that seems to be missing may still come, so many frames late.

Scanner = Callable[[Path], Scan]


class FileSource(ContainerSource):
    def __init__(
        self,
        path: Path,
        settings: Settings,
        notices: Notices,
        scanner: Scanner = scan_file,
        name: str = "",
        main: "FileSource | None" = None,
    ) -> None:
        """With `main`, this is a further video track of that source's file, which `scanner` chooses."""
        super().__init__(name or str(path), [path], settings)
        self._path = path.absolute()
        self._scan = scan = scanner(path)
        self._index = None if main is None else scan.video_index
        self.clock, self.identity, self.end = scan.clock, scan.digest, scan.end
        with open_file(path) as container:
            video = main_video(container, path, self._index)
            grey = alpha_stream(video)
            self._has_alpha_track = grey is not None and grey.index not in scan.videos
            self._find_zero(video, scan.time(0))
            self.zero = self.zero if main is None else main.zero
            chosen = self._choose_part(scan.time, len(scan.ticks))
            first = chosen.start
            assert self.end is not None
            if scan.damage:
                self._report_damage(*scan.damage, notices)
            if scan.first_join is not None and scan.first_join < self.end:
                at = clock_time(scan.first_join - self.zero)
                notices.add(f"the clock of {self.name} jumps, first at {at}; its recordings were put end to end")
            if scan.gap is not None and scan.gap < self.end:
                at = clock_time(scan.gap - self.zero)
                notices.add(f"{self.name} skips frames, first after {at}; the gaps were bridged")
            self._report_late_streams(scan.unreachable_streams, notices)
            with contextlib.closing(self._decode(first, Notices(quiet=True), threaded=False)) as decoded:
                time, frame = next(((time, frame) for time, frame in decoded if time >= scan.time(first)), (None, None))
            if time is None or frame is None:
                raise self._undecodable()
            if time >= self.end:
                raise self._no_frames()
            if skipped := scan.index(time) - first:
                notices.add(f"{self.name} starts with {skipped} frames that do not decode, and they were left out")
            self._begin(container, video, time, frame, notices)
            self.master_format = self._master_format(container) if scan.is_lossless else None
            if has_side_alpha(video):
                self._add_side_data(frame := next(container.decode(video), frame))
            elif self._has_alpha_track:  # The frame that has the alpha is a new one, with no side data.
                frame = next(container.decode(video), frame)
            with path.open("rb") as file:
                self.metadata = video_metadata(container, video, frame, file, self.name, notices)
            self._find_captions(video)
        self.frame_count = chosen.stop - scan.index(time)
        if self.profile == "DNXHD":
            self.profile = dnxhd_profile(path)
        if self.codec_name in ("gif", "apng"):
            self.plays = count_plays(path)

    def _find_captions(self, video: av.VideoStream) -> None:
        if self._scan.captions is not None:
            self.captions = self._scan.captions
            return
        # Damage is for the job's own decoding to report.
        with contextlib.suppress(InputError), contextlib.closing(self._decode(0, Notices(quiet=True))) as decoded:
            chosen = itertools.takewhile(lambda item: self.end is None or item[0] < self.end, decoded)
            collections.deque(logging_captions(chosen, video, self.captions), maxlen=0)

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        index = max(0, self._scan.index(max(since, self._first_frame)) - _PRE_ROLL_FRAMES)
        return self._planes(
            self._noting_missing_frames(self._decode_with_fallback(index, notices, gpu), notices), notices
        )

    def frame_time(self, number: int) -> Fraction:
        """Of the chosen part's frames, counted from 0."""
        return self._scan.time(self._scan.index(self._first_frame) + number)

    def _format_changes(self) -> list[FormatChange]:
        return self._scan.formats

    def further_video(self, index: int, settings: Settings, notices: Notices) -> "FileSource":
        source = FileSource(self._path, settings, notices, functools.partial(scan_file, index=index), self.name, self)
        source.origin = self.origin
        return source

    def open_tracks(self) -> TrackReader:
        return FileTrackReader(self._path, self._scan)

    def open_samples(self) -> TrackReader:
        reader = self.open_tracks()
        return SampleTrackReader(reader, reader.until(None), owns=True)

    def decoding_start(self, time: Fraction) -> Fraction:
        key = self._keyframe_before(min(self._scan.index(time), len(self._scan.ticks) - 1))
        return self.clock.seconds(self._scan.keyframes[key].tick) if key > 0 else self._scan.time(0)

    def _keyframe_before(self, index: int) -> int:
        return bisect.bisect_right(self._scan.keyframes, self._scan.ticks[index], key=lambda key: key.tick) - 1

    def _decode_with_fallback(self, index: int, notices: Notices, gpu: int | None) -> Iterator[TimedFrame]:
        """Falls back to software where NVDEC fails. Only the software decoder reports damage."""
        last: Fraction | None = None
        if gpu is not None and self._index is None and (hardware := working_nvdec(self._path, gpu)):
            with contextlib.suppress(InputError, av.FFmpegError, RuntimeError):
                for last, frame in self._decode(index, notices, hardware=hardware):
                    yield last, frame
                if last == self._scan.time(len(self._scan.ticks) - 1):
                    return
        decoded = self._decode(index if last is None else self._scan.index(last), notices)
        yield from (item for item in decoded if last is None or item[0] > last)

    def _decode(
        self, index: int, notices: Notices, threaded: bool = True, hardware: HWAccel | None = None
    ) -> Generator[TimedFrame, None, None]:
        """From frame `index` on. Seeking is only a shortcut: where it lands too late, decoding starts at the top."""
        scan, wanted = self._scan, int(self._scan.ticks[index])

        def on_damage(tick: int, cause: str) -> None:
            if tick >= wanted and hardware:
                raise InputError(cause)
            if tick >= wanted:
                self._report_damage(self.clock.seconds(tick), cause, notices)

        key = self._keyframe_before(index)
        for keyframe in (*(scan.keyframes[earlier] for earlier in (key, key - 1) if earlier > 0), None):
            with open_file(self._path) as container:
                stream = main_video(container, self.name, self._index)
                packets = self._packets(container, stream, keyframe)
                decoded = decode(container, stream, packets, on_damage, threaded, hardware)
                decoded = self._retimed(decoded) if scan.in_decoding_order else decoded
                head = next(decoded, None)
                if head and (head[0] <= wanted or keyframe is None):
                    frames: Iterator[TickedFrame] = itertools.chain([head], decoded)
                    frames = itertools.dropwhile(lambda item: item[0] < wanted, frames)
                    if self._has_alpha_track:
                        frames = with_alpha(frames, self._alpha(on_damage), self._path, stream.id)
                    yield from self._in_order(frames, notices)
                    return

    def _alpha(self, on_damage: Callable[[int, str], None]) -> Iterator[TickedFrame]:
        with open_file(self._path) as container:
            stream = alpha_stream(main_video(container, self.name, self._index))
            assert stream
            yield from decode(container, stream, demux(container, stream), on_damage, threaded=False)

    def _retimed(self, decoded: Iterator[TickedFrame]) -> Iterator[TickedFrame]:
        """Gives the sorted times to the frames in display order."""
        ticks = self._scan.ticks
        if head := next(decoded, None):
            undecodable = bisect.bisect_left(ticks, head[0]) if head[1].key_frame else 0
            for tick, (_, frame) in zip(ticks[undecodable:], itertools.chain([head], decoded), strict=False):
                yield int(tick), frame

    def _packets(
        self, container: InputContainer, stream: av.VideoStream, keyframe: Keyframe | None
    ) -> Iterator[av.Packet]:
        shifts = self._scan.video_shifts
        try:
            if keyframe and (shifts or keyframe.checksum is not None):  # There, a time does not tell the place.
                container.seek(keyframe.byte or 0, unsupported_byte_offset=True)
            elif keyframe:
                container.seek(keyframe.seek_tick, stream=stream)
            packets = without_borrowed_times(stream, self._scan.edits.mend(demux(container, stream)))
            packets = shifted_video(packets, shifts) if shifts else packets
            yield from with_own_times(stream, keyframe.and_later(packets) if keyframe else packets)
        except av.FFmpegError:
            # A failed seek falls back to the top, and the scan has reported any packet that cannot be read.
            if not keyframe and not self._scan.damage:
                raise

    def _noting_missing_frames(self, decoded: Iterator[TimedFrame], notices: Notices) -> Iterator[TimedFrame]:
        """Notes packets that decode to no frame. Some codecs use them to repeat a picture, so they are not damage."""
        count: int | None = None  # Of the listed frames before this one, if none is missing.
        behind = 0  # For how many frames some have been.
        listed = -1
        for time, frame in decoded:
            is_next = self._scan.time(listed + 1) == time  # A search for each frame would hold up a GPU.
            listed = listed + 1 if is_next else self._scan.index(time)
            count = listed if count is None or frame.interlaced_frame else count + 1
            behind = behind + 1 if count < listed else 0
            if behind > _LATEST_STRAY:
                self._note_missing(count + 1 - behind, notices)
            yield time, frame
        if count is not None and count + 1 < len(self._scan.ticks):
            self._note_missing(count + 1 - behind, notices)

    def _note_missing(self, index: int, notices: Notices) -> None:
        at = clock_time(self._scan.time(index) - self.zero)
        notices.add(f"{self.name} lists frames that hold no picture, first at {at}; their time was filled", "missing")

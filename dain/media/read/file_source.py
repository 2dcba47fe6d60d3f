"""A video file as the input."""

import bisect
import contextlib
import itertools
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Discard

from dain.errors import InputError
from dain.media.ffmpeg import is_cover
from dain.media.source import Frames, TrackFeed
from dain.notices import Notices, clock_time
from dain.options import Settings

from .conform import Decoded
from .container_source import ContainerSource
from .decoder import decode
from .hardware import working_nvdec
from .opening import main_video, open_file
from .scan import scan_file

# Frames decoded ahead of those asked for: one as the deinterlacer's context, and one to spare.
_RUN_IN = 2


class FileSource(ContainerSource):
    def __init__(self, path: Path, settings: Settings, notices: Notices) -> None:
        super().__init__(str(path), [path], settings)
        self._path = path.absolute()
        self._scan = scan = scan_file(path)
        self.clock, self.identity, self.end = scan.clock, scan.digest, scan.end
        with open_file(path) as container:
            self._find_zero(container, scan.time(0))
            first = scan.index(self.zero + settings.start) if settings.start else (settings.start_frame or 1) - 1
            limit = scan.index(self.zero + settings.end) if settings.end else settings.end_frame or len(scan.ticks)
            if first >= min(limit, len(scan.ticks)):
                raise self._no_frames()
            if limit < len(scan.ticks):
                self.trimmed_end = self.end = scan.time(limit)
            if scan.damage:
                self._report_damage(*scan.damage, notices)
            if scan.gap is not None and scan.gap < self.end:
                at = clock_time(scan.gap - self.zero)
                notices.add(f"{self.name} skips frames, first after {at}; the gaps were bridged")
            with contextlib.closing(self._decode(first, Notices(quiet=True), threaded=False)) as decoded:
                time, frame = next(((time, frame) for time, frame in decoded if time >= scan.time(first)), (None, None))
            if time is None or frame is None or time >= self.end:
                raise self._no_frames()
            if skipped := scan.index(time) - first:
                notices.add(f"{self.name} starts with {skipped} frames that do not decode, and they were left out")
            self._begin(main_video(container, path), time, frame, notices)
        self.frame_count = min(limit, len(scan.ticks)) - scan.index(time)

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        index = max(0, self._scan.index(max(since, self.first)) - _RUN_IN)
        return self._planes(self._count_missing(self._decode_anyhow(index, notices, gpu), notices), notices)

    def open_tracks(self) -> TrackFeed:
        return _FileTracks(self._path)

    def _decode_anyhow(self, index: int, notices: Notices, gpu: int | None) -> Iterator[Decoded]:
        """Software takes over wherever NVDEC stumbles, and is the one to say whether the file is at fault."""
        last: Fraction | None = None
        if gpu is not None and (hardware := working_nvdec(self._path, gpu)):
            with contextlib.suppress(InputError, av.FFmpegError):
                for last, frame in self._decode(index, notices, hardware=hardware):
                    yield last, frame
                if last == self._scan.time(len(self._scan.ticks) - 1):
                    return
        decoded = self._decode(index if last is None else self._scan.index(last), notices)
        yield from (item for item in decoded if last is None or item[0] > last)

    def _decode(
        self, index: int, notices: Notices, threaded: bool = True, hardware: HWAccel | None = None
    ) -> Generator[Decoded, None, None]:
        """From frame `index` on. Seeking is only a shortcut: where it lands too late, decoding starts at the top."""
        scan, wanted = self._scan, int(self._scan.ticks[index])

        def on_damage(tick: int, cause: str) -> None:
            if tick >= wanted and hardware:
                raise InputError(cause)
            if tick >= wanted:
                self._report_damage(self.clock.seconds(tick), cause, notices)

        key = bisect.bisect_right(scan.keyframes, wanted, key=lambda keyframe: keyframe[0]) - 1
        for keyframe in (*(scan.keyframes[earlier] for earlier in (key, key - 1) if earlier > 0), None):
            with open_file(self._path, hwaccel=hardware) as container:
                stream = main_video(container, self.name)
                decoded = decode(container, stream, self._packets(container, stream, keyframe), on_damage, threaded)
                head = next(decoded, None)
                if head and (head[0] <= wanted or keyframe is None):
                    frames = itertools.dropwhile(lambda item: item[0] < wanted, itertools.chain([head], decoded))
                    yield from self._in_order(frames, notices)
                    return

    def _packets(
        self, container: InputContainer, stream: av.VideoStream, keyframe: tuple[int, int] | None
    ) -> Iterator[av.Packet]:
        try:
            if keyframe:
                container.seek(keyframe[1], stream=stream)
            packets = container.demux(stream)
            if keyframe:
                shown = keyframe[0]
                packets = itertools.dropwhile(lambda p: not p.is_keyframe or p.pts is None or p.pts < shown, packets)
            yield from packets
        except av.FFmpegError:
            # A failed seek falls back to the top, and the scan has reported any packet that cannot be read.
            if not keyframe and not self._scan.damage:
                raise

    def _count_missing(self, decoded: Iterator[Decoded], notices: Notices) -> Iterator[Decoded]:
        """A decoder may pass over a packet in silence. Some codecs mean to, so this is a notice and no error."""
        expected: int | None = None
        for time, frame in decoded:
            if expected is not None and self._scan.time(expected) < time and not frame.interlaced_frame:
                self._note_missing(expected, notices)
            is_next = expected is not None and self._scan.time(expected) == time
            expected = (expected if is_next and expected else self._scan.index(time)) + 1
            yield time, frame
        if expected is not None and expected < len(self._scan.ticks):
            self._note_missing(expected, notices)

    def _note_missing(self, index: int, notices: Notices) -> None:
        at = clock_time(self._scan.time(index) - self.zero)
        notices.add(f"{self.name} lists frames that hold no picture, first at {at}; their time was filled", "missing")


class _FileTracks(TrackFeed):
    """Reads the file a second time, so that it does not matter how the file is interleaved or who decodes its video."""

    def __init__(self, path: Path) -> None:
        self.container = open_file(path)
        video = main_video(self.container, path)
        self.video_index = video.index
        video.discard = Discard.all
        others = [stream for stream in self.container.streams if stream.index != video.index]
        self._packets = self.container.demux(others) if others else iter(())
        self._held: av.Packet | None = None

    def until(self, time: Fraction | None) -> Iterator[av.Packet]:
        while (packet := self._next()) is not None:
            tick = None if is_cover(packet.stream) else packet.dts
            if time is not None and tick is not None and tick * packet.time_base > time:
                self._held = packet
                return
            yield packet

    def _next(self) -> av.Packet | None:
        packet, self._held = self._held, None
        with contextlib.suppress(av.InvalidDataError):  # The scan has reported it.
            return next(self._packets, None) if packet is None else packet
        return None

    def close(self) -> None:
        self.container.close()

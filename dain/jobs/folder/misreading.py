"""How release 0.1 timed a file's frames, beside how they are timed today."""

import contextlib
import hashlib
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from dain.media.read.opening import main_video, open_file
from dain.media.read.video.frame_times import header_to_hash, lacks_display_times, stated_step
from dain.media.read.video.scan import scan_file
from dain.media.source import Source
from dain.options import Settings


class EarlierReading:
    """Release 0.1 took each packet for a frame, at the time that it states."""

    def __init__(self, path: Path) -> None:
        self._scan = scan_file(path)
        ticks: list[int] = []
        with open_file(path) as container, contextlib.suppress(av.FFmpegError):
            video = main_video(container, path)
            self._digest = hashlib.sha256(header_to_hash(container, video))
            step, by_decoding, latest = stated_step(video), lacks_display_times(container, video), None
            for packet in (packet for packet in container.demux(video) if packet.size):
                tick = packet.dts if by_decoding else packet.pts
                if tick is None:
                    tick = 0 if latest is None else latest + step
                self._digest.update(f"{tick} {packet.size} ".encode() + bytes(packet))
                if not packet.is_discard:
                    ticks.append(tick)
                    latest = tick if latest is None else max(latest, tick)
        self.mistimed = self._scan.in_decoding_order or not np.isin(self._scan.ticks, ticks).all()
        self.counted_fields = len(set(ticks)) > len(self._scan.ticks)

    @property
    def identity(self) -> str:
        return self._digest.hexdigest()

    def part(self, source: Source, settings: Settings) -> str:
        """As a job's record gives it. Both cuts moved on to the next frame, however long a still lay before that."""
        first = self._next_frame(source.zero + settings.start) if settings.start else source.first
        end = self._next_frame(source.zero + settings.end) if settings.end else source.end
        return f"{first if settings.start else source.origin} {first} {end}"

    def frame_before(self, time: Fraction) -> Fraction:
        return self._scan.time(self._scan.index(time) - 1)

    def _next_frame(self, time: Fraction) -> Fraction:
        return self._scan.time(self._scan.index(time))

"""What a job needs to know of its input, whatever kind it is."""

import collections
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from dain.errors import InputError
from dain.notices import Notices
from dain.timing.clock import Clock
from dain.timing.spans import SourceFrame

from .ffmpeg import exact
from .picture import PictureFormat
from .timecode import Timecode

Frames = Iterator[SourceFrame[list[np.ndarray]]]

_AUDIBLE_SHIFT = 0.015
_ADTS_SYNC, _ADTS_FORMAT_BITS = 0xFFF, 0xFDC0  # The profile, the rate and the channels.
_STRAY_PACKETS = 3


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Source(ABC):
    """Times are on the input's own clock. All but a pipe can be pickled, and read any number of times."""

    codec_name: str
    profile: str | None = None  # Of the codec.
    picture: PictureFormat
    clock: Clock
    zero: Fraction  # Where a player's time bar starts.
    origin: Fraction  # Where the chosen part starts. Other tracks may begin before the video.
    first: Fraction  # The first frame's time.
    end: Fraction | None  # Where the last frame ends, if that is known beforehand.
    trimmed_end: Fraction | None = None  # Where other tracks are cut off.
    frame_count: int | None
    identity: str | None  # Changes when the pictures or their times do.
    timecode: Timecode | None = None  # Of the chosen part's first frame.
    reel: str | None = None
    image_header: Mapping[str, Any] = {}  # What EXR or DPX images say of the whole shot, in their own terms.
    plays: int = 0  # How often an animation shows. 0 is for ever.

    def __init__(self, name: str, files: list[Path]) -> None:
        self.name = name
        self.files = [path.absolute() for path in files]
        self._versions = list(map(_version, self.files))

    def check_unchanged(self) -> None:
        for path, version in zip(self.files, self._versions, strict=True):
            if _version(path) != version:
                raise InputError(f"{path} changed while it was being read")

    @abstractmethod
    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        """The frames of the chosen part, from `since` or a little earlier. `gpu` is the NVDEC device to try."""

    def open_tracks(self) -> "TrackReader | None":
        return None

    def open_samples(self) -> "TrackReader | None":
        """The first packets of each track, for trials. Reading them takes nothing from `open_tracks`."""
        return None

    def decoding_start(self, time: Fraction) -> Fraction:
        """Where decoding has to begin, to come to the frame at `time`."""
        return time


class SoundSurvey:
    """What must be known of a sound track's end before its start is written."""

    def __init__(self, stream: av.AudioStream) -> None:
        context = stream.codec_context
        self.packets = 0
        self.gaps: list[tuple[Fraction, Fraction]] = []  # Those of over a second.
        self.is_uneven_pcm = False  # Whether counting its samples would give other times than its packets have.
        self._is_aac = context is not None and context.name == "aac"
        self._aac_formats = collections.Counter[int]()
        self._time_base = exact(stream.time_base) or Fraction(1)
        self._ticks_per_second = float(1 / self._time_base)
        is_pcm = context is not None and context.name.startswith("pcm_")
        self._bytes_per_second = (context.bit_rate or 0) / 8 if is_pcm else 0
        self._start_tick: int | None = None
        self._end_tick: int | None = None
        self._counted_seconds: float | None = None

    @property
    def changes_format(self) -> bool:
        """Broadcast AAC states its rate and channels in every packet. Other containers state them only once."""
        return sum(count > _STRAY_PACKETS for count in self._aac_formats.values()) > 1

    @property
    def span(self) -> tuple[Fraction, Fraction] | None:
        if self._start_tick is None or self._end_tick is None:
            return None
        return self._start_tick * self._time_base, self._end_tick * self._time_base

    def add(self, packet: av.Packet) -> None:
        self.packets += 1
        if self._is_aac and (header := int.from_bytes(memoryview(packet)[:4])) >> 20 == _ADTS_SYNC:
            self._aac_formats[header & _ADTS_FORMAT_BITS] += 1
        if (tick := packet.pts) is not None:
            if self._end_tick is not None and tick - self._end_tick > self._ticks_per_second:
                self.gaps.append((self._end_tick * self._time_base, tick * self._time_base))
            self._start_tick = tick if self._start_tick is None else self._start_tick
            end_tick = tick + (packet.duration or 0)
            self._end_tick = end_tick if self._end_tick is None else max(self._end_tick, end_tick)
            if self._bytes_per_second:
                seconds = tick / self._ticks_per_second
                self._counted_seconds = seconds if self._counted_seconds is None else self._counted_seconds
                self.is_uneven_pcm |= abs(seconds - self._counted_seconds) > _AUDIBLE_SHIFT
        if self._counted_seconds is not None:
            self._counted_seconds += packet.size / self._bytes_per_second


class TrackReader(ABC):
    """The packets of everything but the video."""

    container: InputContainer
    video_index: int
    sounds: dict[int, SoundSurvey]  # By stream. Empty for a pipe.

    @abstractmethod
    def until(self, time: Fraction | None) -> Iterator:
        """The next packets up to about `time`, or all that remain."""

    @abstractmethod
    def close(self) -> None: ...

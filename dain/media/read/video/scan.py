"""Reads a file's packets without decoding them: its times, its keyframes, its identity, and any damage."""

import bisect
import contextlib
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import av.logging
import numpy as np
from av.container import InputContainer

from dain.errors import InputError
from dain.media.ffmpeg import captured_log
from dain.media.read.opening import main_video, open_file, open_logged
from dain.media.sound_survey import SoundSurvey
from dain.timing.clock import Clock

from .decoder import Ticked, decode
from .frame_times import FrameTimes, Keyframe
from .joins import Joins, Shifts
from .truncation import Audit

Log = list[tuple[int, str, str]]

_GIF_TRAILER = b"\x3b"
_TRIAL_FRAMES = 64
_UNKNOWN_FIELD_ORDER, _PROGRESSIVE = 0, 1
# A reader complains of a packet this many video packets before it hands out what follows it, at most.
_PACKETS_IN_THE_PARSER = 3
_BROKEN_COUNT = "a packet is incomplete"


class Damage(NamedTuple):
    time: Fraction
    cause: str


@dataclass(frozen=True)
class Scan:
    clock: Clock
    ticks: np.ndarray  # Of the frames, rising.
    end: Fraction
    keyframes: list[Keyframe]  # Those at which decoding can begin.
    damage: Damage | None
    gap: Fraction | None  # Where a steady broadcast first skips a frame. It has no index that would tell more.
    digest: str
    in_decoding_order: bool  # The times belong to the frames in the order of showing, not to their packets.
    first_join: Fraction | None
    video_shifts: Shifts
    sounds: dict[int, SoundSurvey]

    def time(self, index: int) -> Fraction:
        return self.clock.seconds(self.ticks[index]) if index < len(self.ticks) else self.end

    def index(self, time: Fraction) -> int:
        """The first frame at or after `time`."""
        return bisect.bisect_left(range(len(self.ticks)), time, key=self.time)


def scan_file(path: Path) -> Scan:
    with captured_log(av.logging.WARNING) as log, open_logged(path, log) as container:
        video = main_video(container, path)
        frames, joins = FrameTimes(container, video, _may_split_fields(path, video)), Joins(container, video.index)
        audit, complaints = Audit(container, video), _Complaints(container, video, log)
        sounds = {stream.index: SoundSurvey(stream) for stream in container.streams.audio}
        for packet in joins.mend(complaints.packets()):
            complaints.see(packet, audit)
            if packet.size or packet.dts is not None:
                audit.see(packet)
            if packet.size and packet.stream_index == video.index:
                frames.add(packet)
            elif packet.size and packet.stream_index in sounds:
                sounds[packet.stream_index].add(packet)
        damage = complaints.damage(audit)
        if cause := audit.shortfall(container.size or 0) or (container.format.name == "gif" and _gif_shortfall(path)):
            damage = damage or Damage(audit.video_end, cause)
        if frames.is_empty:
            raise InputError(f"{path} is truncated or damaged: it holds no frames")
        if complaints.while_opening and not damage:
            damage = Damage(frames.longest_gap(), complaints.while_opening)
        ticks = frames.ticks()
        clock, end = frames.clock_and_end(ticks, is_whole=not damage)
        skips = np.diff(ticks) > 1.75 * frames.step
        is_broadcast = container.format.name == "mpegts" and 0 < skips.sum() <= len(ticks) / 4
        never_reorders = frames.never_reorders
    in_decoding_order = never_reorders and _comes_out_reordered(path)
    return Scan(
        clock=clock,
        ticks=ticks,
        end=end,
        keyframes=[] if in_decoding_order else sorted(frames.keyframes, key=lambda keyframe: keyframe.tick),
        damage=damage,
        gap=clock.seconds(ticks[skips.argmax()]) if is_broadcast else None,
        digest=frames.digest,
        in_decoding_order=in_decoding_order,
        first_join=joins.first,
        video_shifts=joins.video_shifts,
        sounds=sounds,
    )


def _first_frames(path: Path) -> Generator[Ticked, None, None]:
    # Damage is the scan's to report.
    with open_file(path) as container, contextlib.suppress(av.FFmpegError):
        video = main_video(container, path)
        packets = itertools.islice(container.demux(video), _TRIAL_FRAMES)
        yield from decode(container, video, packets, lambda *_: None, threaded=False)


def _comes_out_reordered(path: Path) -> bool:
    """A bare stream that was put into a container gets its packets' numbers for times."""
    ticks = [tick for tick, _ in _first_frames(path)]
    return ticks != sorted(ticks)


def _may_split_fields(path: Path, video: av.VideoStream) -> bool:
    """Whether a field may have a packet of its own. Only interlaced H.264 comes out of FFmpeg that way."""
    context = video.codec_context
    if context.codec.canonical_name != "h264" or context.field_order != _UNKNOWN_FIELD_ORDER:
        return context.codec.canonical_name == "h264" and context.field_order != _PROGRESSIVE
    with contextlib.closing(_first_frames(path)) as frames:
        return any(frame.interlaced_frame for _, frame in itertools.islice(frames, 1))


class _Complaints:
    """What the reader says against a file. Its log is the only sign that it skipped something."""

    def __init__(self, container: InputContainer, video: av.VideoStream, log: Log) -> None:
        self._container = container
        self._video_index = video.index
        self._is_transport = container.format.name == "mpegts"
        self._log = log
        self._against: dict[int, str] = {}
        self._damage: Damage | None = None
        self._doubt: Damage | None = None
        self._packets_since_doubt = 0
        self._failure: str | None = None
        # Opening reads ahead, so this damage may lie anywhere in the first seconds.
        self.while_opening = self._take()

    def packets(self) -> Iterator[av.Packet]:
        try:
            for packet in self._container.demux():
                if self._log and (complaint := self._take()):
                    self._against[id(packet)] = complaint
                yield packet
        except av.FFmpegError as error:
            self._failure = str(error.strerror)

    def see(self, packet: av.Packet, audit: Audit) -> None:
        """Where transport streams were joined, the count of their packets breaks, just before a keyframe."""
        is_video = packet.stream_index == self._video_index
        cause = self._against.pop(id(packet), None)
        if packet.size and packet.is_corrupt and packet.stream.type in ("video", "audio"):
            is_count = is_video and self._is_transport
            cause = cause or (_BROKEN_COUNT if is_count else f"a packet of its {packet.stream.type} is incomplete")
        if cause == _BROKEN_COUNT and not self._doubt:
            self._doubt, self._packets_since_doubt = Damage(audit.video_end, cause), 0
        elif cause and cause != _BROKEN_COUNT:
            self._damage = self._damage or Damage(audit.video_end, cause)
        if self._doubt and is_video and packet.size:
            self._packets_since_doubt += 1
            if packet.is_keyframe and self._packets_since_doubt > 1:
                self._doubt = self.while_opening = None
            elif self._packets_since_doubt > _PACKETS_IN_THE_PARSER:
                self._damage, self._doubt = self._damage or self._doubt, None

    def damage(self, audit: Audit) -> Damage | None:
        return self._damage or self._doubt or (Damage(audit.video_end, self._failure) if self._failure else None)

    def _take(self) -> str | None:
        lines = self._log.copy()
        self._log.clear()
        for level, name, text in lines:
            if name.startswith("matroska") and level <= av.logging.ERROR:
                return text.strip()
            if name == "mpegts" and text.startswith("Packet corrupt"):
                is_video = f"stream = {self._video_index}," in text
                return _BROKEN_COUNT if is_video else "a packet of another track is incomplete"
        return None


def _gif_shortfall(path: Path) -> str | None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        return None if b"\0" + _GIF_TRAILER in file.read() else "its end is missing"

"""Reads a file's packets without decoding them: its times, its keyframes, its identity, and any damage."""

import array
import bisect
import hashlib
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
from dain.notices import clock_time
from dain.timing.clock import Clock, fit_clock, plausible_rates

from .opening import main_video, open_logged

# Containers round their durations, and count a codec's padding in them.
_DURATION_SLACK = Fraction(1, 4)
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_GIF_TRAILER = b"\x3b"


class Damage(NamedTuple):
    time: Fraction
    cause: str


@dataclass(frozen=True)
class Scan:
    clock: Clock
    ticks: np.ndarray  # Of the frames, rising.
    end: Fraction
    keyframes: list[tuple[int, int]]  # When each shows, and where to seek for it.
    damage: Damage | None
    gap: Fraction | None  # Where a steady broadcast first skips a frame. It has no index that would tell more.
    digest: str

    def time(self, index: int) -> Fraction:
        return self.clock.seconds(self.ticks[index]) if index < len(self.ticks) else self.end

    def index(self, time: Fraction) -> int:
        """The first frame at or after `time`."""
        return bisect.bisect_left(range(len(self.ticks)), time, key=self.time)


def stated_rates(stream: av.VideoStream) -> list[Fraction]:
    return plausible_rates(stream.guessed_rate, stream.average_rate, stream.base_rate)


def lacks_display_times(container: InputContainer, stream: av.VideoStream) -> bool:
    """AVI and bare streams store only the order of decoding."""
    bare = bool(av.format.Flags(container.format.flags) & av.format.Flags.no_timestamps)
    return bare or (container.format.name == "avi" and stream.codec_context.has_b_frames)


class Audit:
    """Compares the packets that came with those that the container promised. A cut-off file ends with no error."""

    def __init__(self, container: InputContainer, video: av.VideoStream) -> None:
        self._container = container
        self._video = video
        self._counts = [0] * len(container.streams)
        self._end_ticks: dict[int, int] = {}
        self._last_byte = 0
        self._longest_frame = 1 / min(stated_rates(video), default=Fraction(1))

    def see(self, packet: av.Packet) -> None:
        index = packet.stream_index
        self._counts[index] += 1
        if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
            self._end_ticks[index] = max(self._end_ticks.get(index, tick), tick + (packet.duration or 0))
        if index == self._video.index:
            self._longest_frame = max(self._longest_frame, (packet.duration or 0) * packet.time_base)
        self._last_byte = max(self._last_byte, (packet.pos or 0) + packet.size)

    def _end(self, stream: av.stream.Stream) -> Fraction:
        return self._end_ticks.get(stream.index, 0) * (stream.time_base or Fraction(0))

    @property
    def video_end(self) -> Fraction:
        return self._end(self._video)

    def shortfall(self, size: int) -> str | None:
        """What is missing, once all `size` bytes are read."""
        container, video = self._container, self._video
        kind = container.format.name.split(",")[0]
        found = self._counts[video.index]
        # AVI's sound is indexed in other units than it is read in.
        for stream in {"mov": (video, *container.streams.audio), "avi": (video,)}.get(kind, ()):
            if self._counts[stream.index] < (listed := len(stream.index_entries)):
                return f"only {self._counts[stream.index]} of its {listed} {stream.type} packets are there"
        # AVI's header counts ticks, of which each frame may take several.
        if (
            kind == "avi"
            and (ticks := self._end_ticks.get(video.index, 0)) + round(ticks / max(found, 1)) <= video.frames
        ):
            return f"it should last until {clock_time(video.frames * (video.time_base or 0))}"
        end = stated = self.video_end
        if kind == "mov":
            stated = ((video.start_time or 0) + (video.duration or 0)) * (video.time_base or Fraction(0))
        elif kind in ("matroska", "flv"):
            end, stated = max(map(self._end, container.streams)), Fraction(container.duration or 0, av.time_base)
        if end < stated - _DURATION_SLACK - self._longest_frame:
            return f"it should last until {clock_time(stated)}"
        if kind == "mpegts" and all(size % packet_size for packet_size in _TRANSPORT_PACKET_SIZES):
            return "it ends inside a packet"
        if kind == "yuv4mpegpipe" and size > self._last_byte > 0:
            return "it ends inside a frame"
        return None


def scan_file(path: Path) -> Scan:
    with captured_log(av.logging.WARNING) as log, open_logged(path, log) as container:
        video = main_video(container, path)
        packets = _VideoPackets(container, video)
        audit, damage = Audit(container, video), None
        # Opening reads ahead, so this damage may lie anywhere in the first seconds.
        early_complaint = _take_complaint(log)
        try:
            for packet in container.demux():
                if log and (complaint := _take_complaint(log)):
                    damage = damage or Damage(audit.video_end, complaint)
                if packet.size and packet.is_corrupt and packet.stream.type in ("video", "audio"):
                    damage = damage or Damage(audit.video_end, f"a packet of its {packet.stream.type} is incomplete")
                if packet.size or packet.dts is not None:
                    audit.see(packet)
                if packet.size and packet.stream_index == video.index:
                    packets.add(packet)
        except av.FFmpegError as error:
            damage = damage or Damage(audit.video_end, str(error.strerror))
        if cause := audit.shortfall(container.size or 0) or (container.format.name == "gif" and _gif_shortfall(path)):
            damage = damage or Damage(audit.video_end, cause)
        if not packets.ticks:
            raise InputError(f"{path} is truncated or damaged: it holds no frames")
        if early_complaint and not damage:
            damage = Damage(packets.longest_gap(), early_complaint)
        return packets.finish(damage)


def _take_complaint(log: list[tuple[int, str, str]]) -> str | None:
    """The log is the only sign that a reader skipped something to find its place again."""
    lines = log.copy()
    log.clear()
    for level, name, text in lines:
        if name.startswith("matroska") and level <= av.logging.ERROR:
            return text.strip()
        if name == "mpegts" and text.startswith("Packet corrupt"):
            return "a packet is incomplete"
    return None


def _gif_shortfall(path: Path) -> str | None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        return None if b"\0" + _GIF_TRAILER in file.read() else "its end is missing"


class _VideoPackets:
    def __init__(self, container: InputContainer, video: av.VideoStream) -> None:
        self._video = video
        self._time_base = video.time_base or Fraction(1)
        self._trusts_duration = container.format.name.startswith("mov")
        self._in_decoding_order = lacks_display_times(container, video)
        self._step = max(1, round(1 / ([*stated_rates(video), Fraction(25)][0] * self._time_base)))
        self._digest = hashlib.sha256(video.codec_context.extradata or b"")
        self._keyframes: list[tuple[int, int]] = []
        self._latest: tuple[int, int | None] | None = None
        self.ticks = array.array("q")

    def add(self, packet: av.Packet) -> None:
        tick = packet.dts if self._in_decoding_order else packet.pts
        if tick is None:
            tick = self._latest[0] + self._step if self._latest else 0
        elif packet.is_keyframe and not self._in_decoding_order:
            self._keyframes.append((tick, tick if packet.dts is None else min(tick, packet.dts)))
        self._digest.update(f"{tick} {packet.size} ".encode())
        self._digest.update(packet)
        if not packet.is_discard:  # An edit list hides these.
            self.ticks.append(tick)
            if self._latest is None or tick > self._latest[0]:
                self._latest = (tick, tick + packet.duration if packet.duration else None)

    def longest_gap(self) -> Fraction:
        """Where frames are likeliest to be missing: in a gap that stands out, or else at the end."""
        ticks = np.unique(self.ticks)
        gaps = np.diff(ticks, append=ticks[-1] + 3 * self._step // 2)
        return int(ticks[gaps.argmax()]) * self._time_base

    def finish(self, damage: Damage | None) -> Scan:
        assert self._latest
        video, arrived = self._video, np.array(self.ticks)
        # Joined recordings start their clocks again. No reordering of frames reaches back as far.
        behind = np.maximum.accumulate(arrived) - arrived > max(32 * self._step, 1 / self._time_base)
        if behind.any() and video.container.format.name in ("mpegts", "mpeg"):
            jump = Damage(int(arrived[: behind.argmax()].max()) * self._time_base, "its clock jumps back")
            damage = min(damage or jump, jump)
        ticks, (last, end_tick) = np.unique(arrived), self._latest
        if self._trusts_duration and video.duration and not damage:
            # With reordered frames, MP4 gives each packet the duration of another.
            stated_end = (video.start_time or 0) + video.duration
            end_tick = stated_end if stated_end > last else end_tick
        clock = fit_clock(ticks, end_tick, self._time_base, stated_rates(video))
        if clock.constant or end_tick is None or end_tick <= last:
            end = clock.seconds(last) + 1 / clock.rate
        else:
            end = max(end_tick * self._time_base, clock.seconds(last) + self._time_base)
        skips = np.diff(ticks) > 1.75 * self._step
        is_broadcast = video.container.format.name == "mpegts" and 0 < skips.sum() <= len(ticks) / 4
        gap = clock.seconds(ticks[skips.argmax()]) if is_broadcast else None
        return Scan(clock, ticks, end, sorted(self._keyframes), damage, gap, self._digest.hexdigest())

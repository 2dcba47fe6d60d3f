"""Recordings that were joined end to end each bring their own clock. This puts them on one."""

import bisect
import collections
import copy
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import av
from av.container import InputContainer

from .frame_times import exact_step
from .program_stream import PROGRAM_STREAM, is_counted, with_own_times

_JOINABLE_FORMATS = ("mpegts", "mpeg")
_TICKS_PER_SECOND = 90_000  # In both formats, for every stream.
# What FFmpeg takes for a jump. A shorter step forward is a gap, and stays one.
_JUMP_BACK, _JUMP_FORWARD = _TICKS_PER_SECOND // 10, 10 * _TICKS_PER_SECOND
_PACKETS_AROUND_A_JOIN = 256

# For each later recording: the byte at which its video starts, and the ticks to add from there on.
Shifts = list[tuple[int, int]]


@dataclass
class _Stream:
    """Times are on the one clock."""

    shift: int
    last_dts: int
    end: int
    is_overlapping: bool = False
    shortest_step: int | None = None

    def end_of(self, packet: av.Packet) -> int:
        """On the packet's own clock. Not every packet knows its length."""
        return _shown(packet) + max(packet.duration or 0, self.shortest_step or 0)


@dataclass
class _FrameCount:
    """Finds the end of a recording in which frames have no times, as small H.264 and HEVC frames in MPEG-PS."""

    step: Fraction
    delay: int | None = None  # From decoding to showing.
    last_dts: int = 0
    frames: int = 0  # From that time on.
    has_untimed: bool = False

    def add(self, packet: av.Packet, shift: int) -> None:
        if packet.dts is None:
            self.frames, self.has_untimed = self.frames + bool(packet.size), self.has_untimed or bool(packet.size)
        else:
            self.delay = _shown(packet) - packet.dts if self.delay is None else self.delay
            self.last_dts, self.frames = packet.dts + shift, 1

    @property
    def end(self) -> int:
        return round(self.last_dts + (self.delay or 0) + self.frames * self.step)


def _shift(packet: av.Packet, ticks: int) -> av.Packet:
    if ticks:
        packet.pts = None if packet.pts is None else packet.pts + ticks
        packet.dts = None if packet.dts is None else packet.dts + ticks
    return packet


def _shown(packet: av.Packet) -> int:
    return packet.dts or 0 if packet.pts is None else packet.pts


class DiscontinuityFixer:
    """One shift for all streams of a recording, so that they stay in sync. Each recording follows the last frame."""

    def __init__(self, container: InputContainer, video_index: int) -> None:
        self._may_jump = container.format.name in _JOINABLE_FORMATS
        self._video, self._video_index = cast(av.VideoStream, container.streams[video_index]), video_index
        self._steady = {video_index, *(stream.index for stream in container.streams.audio)}
        self._streams: dict[int, _Stream] = {}
        self._shift = self._video_byte = 0
        self._may_lack_times = container.format.name == PROGRAM_STREAM and not is_counted(self._video)
        self._count = _FrameCount(exact_step(self._video))
        # The part of the shift that comes from counting, and of the video's. A job's identity leaves it out.
        self._counted = self._video_counted = 0
        self.video_shifts: Shifts = []
        self.first: Fraction | None = None  # When the first join is.

    def mend(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Takes the packets of every stream, from the start of the file."""
        packets, ahead = with_own_times(self._video, iter(packets)), collections.deque[av.Packet]()
        if not self._may_jump:
            yield from packets
        while (packet := ahead.popleft() if ahead else next(packets, None)) is not None:
            index, dts = packet.stream_index, packet.dts
            if index == self._video_index:
                self._video_byte = self._video_byte + 1 if packet.pos is None else packet.pos
            if dts is None or index not in self._steady:
                if index == self._video_index:
                    self._count.add(packet, 0)
                yield _shift(packet, self._streams[index].shift if index in self._streams else self._shift)
                continue
            stream = self._streams.setdefault(index, _Stream(self._shift, dts + self._shift, dts + self._shift))
            if abs(dts + self._shift - stream.last_dts) < abs(dts + stream.shift - stream.last_dts):
                self._cross(index)
            if self._is_jump(stream.last_dts, dts + stream.shift):
                ahead.extend(itertools.islice(packets, _PACKETS_AROUND_A_JOIN - len(ahead)))
                needed = self._needed_shifts([packet, *ahead])
                self._shift = self._common_shift(needed | self._counted_shift([packet, *ahead], needed))
                self._counted += self._shift - self._common_shift(needed)
                self._cross(index)
            if index == self._video_index and self._may_lack_times:
                self._count.add(packet, stream.shift)
                packet.opaque = self._video_counted
            _shift(packet, stream.shift)
            step, stream.last_dts = dts + stream.shift - stream.last_dts, dts + stream.shift
            if step > 0 and not stream.is_overlapping:
                stream.shortest_step = min(step, stream.shortest_step or step)
            # Sound runs a little before and after its pictures. Kept twice over, it would lag more at each join.
            if stream.is_overlapping and _shown(packet) + (packet.duration or 0) // 2 < stream.end:
                continue
            stream.end, stream.is_overlapping = max(stream.end, stream.end_of(packet)), False
            yield packet

    def _is_jump(self, last_dts: int, dts: int) -> bool:
        """A long still is no jump if the sound went on through it."""
        if last_dts - _JUMP_BACK <= dts <= last_dts + _JUMP_FORWARD:
            return False
        return dts < last_dts or dts > max(stream.end for stream in self._streams.values()) + _JUMP_FORWARD

    def _cross(self, index: int) -> None:
        stream = self._streams[index]
        stream.shift, stream.is_overlapping = self._shift, index != self._video_index
        if self.first is None:
            self.first = Fraction(stream.end, _TICKS_PER_SECOND)
        if index == self._video_index:
            self.video_shifts.append((self._video_byte, self._shift))
            stream.last_dts += self._counted - self._video_counted  # Or counting would change `shortest_step`.
            self._count, self._video_counted = _FrameCount(self._count.step), self._counted

    def _needed_shifts(self, packets: list[av.Packet]) -> dict[int, int]:
        """Streams cross a join one after the other, so the packets after it hold both recordings."""
        needed = {}
        for index, stream in self._streams.items():
            end, starts, last_dts = stream.end, list[int](), stream.last_dts
            for packet in (packet for packet in packets if packet.stream_index == index and packet.dts is not None):
                dts = (packet.dts or 0) + stream.shift
                is_jump, last_dts = self._is_jump(last_dts, dts), dts
                if is_jump and starts:
                    break
                if is_jump or starts:
                    starts.append(_shown(packet))
                else:
                    end = max(end, stream.end_of(packet) + stream.shift)
            if starts:
                needed[index] = end - min(starts)
        return needed

    def _counted_shift(self, packets: list[av.Packet], needed: dict[int, int]) -> dict[int, int]:
        """What the video needs instead, if its stated times do not tell where it ends."""
        if not self._may_lack_times or self._video_index not in needed:
            return {}
        count, shift = copy.copy(self._count), self._streams[self._video_index].shift
        for packet in (packet for packet in packets if packet.stream_index == self._video_index):
            if packet.dts is not None and self._is_jump(count.last_dts, packet.dts + shift):
                return {self._video_index: count.end - _shown(packet)} if count.has_untimed else {}
            count.add(packet, shift)
        return {}

    def _common_shift(self, needed: dict[int, int]) -> int:
        most = max(needed.values())
        for_video = needed.get(self._video_index, most)
        # Where sound outlasts the pictures by more than its padding, the last picture waits for it.
        return most if most - for_video > _JUMP_BACK else for_video


def shifted_video(packets: Iterable[av.Packet], shifts: Shifts) -> Iterator[av.Packet]:
    """What `DiscontinuityFixer` did to the video's packets, from any place in the file."""
    byte = 0
    for packet in packets:
        byte = byte + 1 if packet.pos is None else packet.pos
        passed = bisect.bisect_right(shifts, byte, key=lambda shift: shift[0])
        yield _shift(packet, shifts[passed - 1][1] if passed else 0)

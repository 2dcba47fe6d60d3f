"""Finds out whether a file or a pipe was cut off."""

from fractions import Fraction

import av
from av.container import InputContainer

from dain.media.read.edit_lists import is_trimmed
from dain.notices import clock_time

from .frame_times import stated_rates

# Containers round their durations, and count a codec's padding in them.
_DURATION_SLACK = Fraction(1, 4)
_TRANSPORT_PACKET_SIZES = (188, 192, 204)


class TruncationCheck:
    """Compares the packets that came with those that the container promised. A cut-off file ends with no error."""

    def __init__(self, container: InputContainer, video: av.VideoStream) -> None:
        self._container = container
        self._video = video
        self._counts = [0] * len(container.streams)
        self._end_ticks: dict[int, int] = {}
        self._last_byte = 0
        self._first_tick = video.start_time or 0
        self._longest_frame = 1 / min(stated_rates(video), default=Fraction(1))

    def see(self, packet: av.Packet) -> None:
        index = packet.stream_index
        self._counts[index] += 1
        if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
            self._end_ticks[index] = max(self._end_ticks.get(index, tick), tick + (packet.duration or 0))
            if index == self._video.index and self._counts[index] == 1:
                self._first_tick = min(self._first_tick, tick)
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
            # From the first frame, hidden or not: an edit list may ask for more than the frames after its start.
            # The length of a trimmed track includes the pause before it.
            pause = max(0, video.start_time or 0) * is_trimmed(video)
            stated = (self._first_tick + (video.duration or 0) - pause) * (video.time_base or Fraction(0))
        elif kind in ("matroska", "flv"):
            end, stated = max(map(self._end, container.streams)), Fraction(container.duration or 0, av.time_base)
        if end < stated - _DURATION_SLACK - self._longest_frame:
            return f"it should last until {clock_time(stated)}"
        if kind == "mpegts" and all(size % packet_size for packet_size in _TRANSPORT_PACKET_SIZES):
            return "it ends inside a packet"
        if kind == "yuv4mpegpipe" and size > self._last_byte > 0:
            return "it ends inside a frame"
        return None

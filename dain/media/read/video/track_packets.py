"""The packets of the tracks beside the video: all of them for the output, or the first few for a trial."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard

from dain.media.ffmpeg import copy_packet, further_videos, is_after, is_cover, stream_of
from dain.media.read.opening import demux, main_video, open_file
from dain.media.source import TrackReader

from .discontinuities import DiscontinuityFixer
from .scan import Scan

# TrueHD may take 128 packets to come to one at which decoding can begin.
_SAMPLE_PACKETS, _SAMPLE_SECONDS = 256, 1
# ASF may hold seconds of sound in each packet, and a decoder may give nothing for the first few.
_FEWEST_SOUND_PACKETS = 8


class FileTrackReader(TrackReader):
    """Reads the file a second time, so that it does not matter how the file is interleaved or who decodes its video."""

    def __init__(self, path: Path, scan: Scan) -> None:
        self.container = open_file(path, scan.open_options)
        self.sounds, self.videos = scan.sounds, scan.videos
        video = main_video(self.container, path)
        self.video_index = video.index
        others = [stream for stream in self.container.streams if stream.index != video.index]
        if scan.first_join is None:
            video.discard = Discard.all
            self._packets = scan.edits.mend(demux(self.container, *others)) if others else iter(())
        else:
            joined = DiscontinuityFixer(self.container, video.index).mend(demux(self.container))
            self._packets = (packet for packet in joined if packet.stream_index != video.index)
        self._held: av.Packet | None = None

    def until(self, time: Fraction | None) -> Iterator[av.Packet]:
        while (packet := self._next()) is not None:
            if is_after(packet, time):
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


class PipeTrackReader(TrackReader):
    """The decoder's thread leaves packets here as it meets them, so they are never far ahead."""

    def __init__(self, container: InputContainer, video: av.VideoStream) -> None:
        self.container = container
        self.video_index = video.index
        self.sounds, self.videos = {}, dict.fromkeys(other.index for other in further_videos(video))
        self.waiting: collections.deque[av.Packet] = collections.deque()

    def forget_before(self, time: Fraction) -> None:
        def is_over(packet: av.Packet) -> bool:
            return (
                stream_of(packet).type in ("audio", "video")
                and not is_cover(stream_of(packet))
                and (packet.pts or 0) * packet.time_base < time - 1
            )

        self.waiting = collections.deque(itertools.filterfalse(is_over, self.waiting))

    def until(self, time: Fraction | None) -> Iterator[av.Packet]:
        while self.waiting:
            yield self.waiting.popleft()

    def close(self) -> None:
        """Only discards packets. The decoder's thread may still be blocked on the pipe, and needs the container."""
        self.waiting = collections.deque(maxlen=0)


class SampleTrackReader(TrackReader):
    """The first second of each track, to be read any number of times. It closes `reader` only if it `owns` it."""

    def __init__(self, reader: TrackReader, packets: Iterable[av.Packet], owns: bool) -> None:
        self.container, self.video_index, self.sounds = reader.container, reader.video_index, reader.sounds
        self.videos = reader.videos
        self._owned = reader if owns else None
        self._packets: list[av.Packet] = []
        self._is_read = False
        counts, starts = collections.Counter[int](), dict[int, Fraction]()
        incomplete = {index for index, sound in reader.sounds.items() if sound.packets}
        incomplete |= {index for index, video in reader.videos.items() if video and video.packets}
        incomplete |= {stream.index for stream in self.container.streams if is_cover(stream)}
        for packet in packets:
            index = packet.stream_index
            time = None if packet.pts is None else packet.pts * packet.time_base
            is_late = time is not None and time - starts.setdefault(index, time) > _SAMPLE_SECONDS
            is_late &= stream_of(packet).type != "audio" or counts[index] >= _FEWEST_SOUND_PACKETS
            if packet.size and not is_late and counts[index] < _SAMPLE_PACKETS:
                counts[index] += 1
                self._packets.append(packet)
            available = reader.sounds[index].packets if index in reader.sounds else 1
            if is_late or counts[index] >= min(_SAMPLE_PACKETS, available):
                incomplete.discard(index)
            if owns and not incomplete:  # A first subtitle may lie an hour into the file.
                break

    def until(self, time: Fraction | None) -> Iterator[av.Packet]:
        """The first call gives every packet, and later ones none. A call with None rewinds for the next trial."""
        packets, self._is_read = () if self._is_read else self._packets, time is not None
        return map(copy_packet, packets)

    def close(self) -> None:
        if self._owned:
            self._owned.close()

"""Finds the closed captions in a video's packets, which takes a small part of the time that decoding them would."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer

from dain.media.captions import A53_PREFIX, T35_PREFIX, TRIPLET_BYTES, CaptionLog
from dain.media.ffmpeg import copy_packet, is_ancillary, is_caption_track
from dain.timing.clock import Clock

_MPEG2_USER_DATA = b"\x00\x00\x01\xb2"
_PATTERNS = {
    **dict.fromkeys(("h264", "hevc", "av1"), re.compile(re.escape(T35_PREFIX + A53_PREFIX))),
    # DVDs, SCTE 20 and Dish Network each have a form of their own.
    "mpeg2video": re.compile(_MPEG2_USER_DATA + rb"(?:" + A53_PREFIX + rb"|(CC\x01\xf8|\x03[\x01\x81]|\x05\x02))"),
}
_SEARCHED_BYTES = 4096  # Captions come before the picture.
_IS_TO_BE_PROCESSED, _COUNT_BITS = 0x40, 0x1F


def may_hold_captions(stream: av.stream.Stream) -> bool:
    return is_caption_track(stream) or is_ancillary(stream)


class CaptionScan:
    """Gathers the captions in the video stream, or else those of QuickTime's caption track or MXF's ancillary data."""

    def __init__(self, container: InputContainer, video: av.VideoStream) -> None:
        self.needs_decoding = False  # Whether only the decoder can read them, or tell their order.
        self._pattern = _PATTERNS.get(video.codec_context.codec.canonical_name)
        self._video_index = video.index
        track = next(filter(may_hold_captions, container.streams), None)
        self._track_index = track and track.index
        self._unpacker = (
            av.BitStreamFilterContext("smpte436m_to_eia608", track) if track and is_ancillary(track) else None
        )
        self._in_video: list[tuple[int, bytes]] = []
        self._in_track = CaptionLog()

    def see(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        if packet.stream_index == self._track_index and packet.pts is not None:
            self._in_track.add(packet.pts * packet.time_base, self._cc_data(packet))
        elif packet.stream_index == self._video_index and self._pattern and not self.needs_decoding:
            content = memoryview(packet)
            for found in self._pattern.finditer(content, 0, _SEARCHED_BYTES):
                flags, start = int.from_bytes(content[found.end() :][:1]), found.end() + 2
                if found.lastindex or packet.pts is None:
                    self.needs_decoding = True
                elif flags & _IS_TO_BE_PROCESSED:
                    cc_data = bytes(content[start : start + (flags & _COUNT_BITS) * TRIPLET_BYTES])
                    self._in_video.append((packet.pts, cc_data))

    def _cc_data(self, packet: av.Packet) -> bytes:
        with contextlib.suppress(av.FFmpegError):  # Ancillary data that is damaged, or in a form that FFmpeg lacks.
            return b"".join(map(bytes, self._unpacker.filter(copy_packet(packet)) if self._unpacker else [packet]))
        return b""

    def log(self, clock: Clock, has_display_times: bool) -> CaptionLog | None:
        """None if the video must be decoded for them."""
        if self.needs_decoding or (self._in_video and not has_display_times):
            return None
        log = CaptionLog()
        for tick, cc_data in sorted(self._in_video, key=lambda entry: entry[0]):
            log.add(clock.seconds(tick), cc_data)
        return self._in_track if self._in_track.types and not log.types else log


def logging_captions(
    decoded: Iterable[tuple[Fraction, av.VideoFrame]], stream: av.VideoStream, log: CaptionLog
) -> Iterator[tuple[Fraction, av.VideoFrame]]:
    """Passes the frames on, and adds the captions that the decoder found in them to `log`."""
    may_have_captions = stream.codec_context.codec.canonical_name in _PATTERNS
    for time, frame in decoded:
        # `frame.side_data` would tie the frame into a reference cycle, and so keep its memory.
        if may_have_captions and (cc_data := SideDataContainer(frame).get("A53_CC")):  # type: ignore[call-arg]
            log.add(time, bytes(cc_data))
        yield time, frame

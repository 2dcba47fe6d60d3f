"""Finds where a stream changes its size, shape or colour, and chooses the one format in which a job works."""

import collections
import dataclasses
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer

from dain.media.ffmpeg import copy_packet, exact
from dain.media.picture import PictureFormat
from dain.media.planes import describe

from .decoder import decode_alone, has_container_tags
from .frame_times import lacks_display_times, stated_step

_HEADER_BYTES = 4096
_MOST_HEADERS = 1000  # Beyond this many, frames are converted by their own tags alone.
_NAL_UNIT = rb"\x00\x00(?:\x01|\x00[\x04-\xff])(%b.+?)\x00\x00[\x00\x01]"  # After a start code, or after its length.
_DV_ASPECT_BYTE = 455


def _matches(pattern: bytes) -> Callable[[bytes], bytes]:
    return lambda start: b"".join(re.findall(pattern, start, re.DOTALL))


def _av1_sequence_header(start: bytes) -> bytes:
    found = re.match(rb"(?:\x12\x00)?\x0a(.)", start, re.DOTALL)
    return start[found.end() :][: found[1][0]] if found else b""


def _flv1_size(start: bytes) -> bytes:
    bits = int.from_bytes(start[3:9]) >> 7 & 2**35 - 1  # A kind of size, and for two kinds the sides.
    return (bits >> {0: 16, 1: 0}.get(bits >> 32, 32)).to_bytes(5)


# The bytes at a keyframe's start that state its format. They need only differ where the format does.
_HEADER_OF: dict[str, Callable[[bytes], bytes]] = {
    "h264": _matches(_NAL_UNIT % rb"[\x27\x47\x67]"),
    "hevc": _matches(_NAL_UNIT % rb"\x42\x01"),
    "vvc": _matches(_NAL_UNIT % rb"\x00\x79"),
    "mpeg1video": _matches(rb"\x00\x00\x01\xb3(....)"),
    "mpeg2video": _matches(rb"\x00\x00\x01(\xb3....|\xb5[\x20-\x2f]...)"),
    "mpeg4": _matches(rb"\x00\x00\x01([\x20-\x2f].+?)\x00\x00\x01"),
    "mjpeg": _matches(rb"\xff[\xc0-\xc2]\x00\x11(.{8})"),
    "prores": lambda start: start[16:25],
    "png": lambda start: start[16:26],
    "flv1": _flv1_size,
    "vp8": lambda start: start[6:10],
    "vp9": lambda start: start[:9],
    "av1": _av1_sequence_header,
    "dvvideo": lambda start: bytes(byte & 7 for byte in start[_DV_ASPECT_BYTE:][:1]),
}


class FormatChange(NamedTuple):
    tick: int
    picture: PictureFormat  # From there on.


class FormatSurvey:
    """Takes the video's packets in order. It decodes one keyframe for each different header, and only when asked."""

    def __init__(self, container: InputContainer, video: av.VideoStream) -> None:
        self._container, self._video = container, video
        self._header_of = _HEADER_OF.get(video.codec_context.codec.canonical_name)
        self._in_decoding_order, self._step = lacks_display_times(container, video), stated_step(video)
        self._tick = -self._step
        self._last_header: bytes | None = None
        self._undecoded: list[tuple[int, bytes]] = []
        self._keyframes: dict[bytes, av.Packet] = {}
        self._pictures: dict[bytes, PictureFormat | None] = {}
        self._first_aspect: Fraction | None = None
        self._changes: list[FormatChange] = []

    def add(self, packet: av.Packet) -> None:
        if self._header_of is None:
            return
        tick = packet.dts if self._in_decoding_order else packet.pts
        self._tick = self._tick + self._step if tick is None else tick
        if not packet.is_keyframe:
            return
        header = self._header_of(bytes(memoryview(packet)[:_HEADER_BYTES]))
        if packet.has_sidedata("new_extradata"):
            header += bytes(packet.get_sidedata("new_extradata"))
        is_news = self._last_header is None or header not in (b"", self._last_header)
        if is_news and len(self._pictures) + len(self._keyframes) < _MOST_HEADERS:
            self._last_header = header
            self._undecoded.append((self._tick, header))
            if header not in self._pictures:
                self._keyframes[header] = copy_packet(packet)
            if self.may_change:
                self.changes()  # So that no packets pile up.

    @property
    def finds_changes(self) -> bool:
        return self._header_of is not None

    @property
    def may_change(self) -> bool:
        return len(self._pictures) + len(self._keyframes) > 1

    def changes(self) -> list[FormatChange]:
        """The first format, and each change so far. Empty for a codec whose headers are not known here."""
        for tick, header in self._undecoded:
            if header in self._keyframes:
                self._pictures[header] = self._describe(self._keyframes.pop(header))
            picture = self._pictures[header]
            if picture and (not self._changes or picture != self._changes[-1].picture):
                self._changes.append(FormatChange(tick, picture))
        self._undecoded.clear()
        return self._changes

    def _describe(self, keyframe: av.Packet) -> PictureFormat | None:
        if (decoded := decode_alone(self._container, self._video, keyframe)) is None:
            return None
        frame, aspect = decoded
        if not self._changes:
            self._first_aspect = aspect
        # Where the container has no aspect of its own, FFmpeg gives that of some frame that it saw while opening.
        stated, seen = exact(self._video.sample_aspect_ratio), exact(self._video.codec_context.sample_aspect_ratio)
        if aspect == self._first_aspect and (stated != seen or aspect is None) and has_container_tags(self._container):
            aspect = stated  # The container overrules the stream that it describes.
        return describe(frame, aspect)


def common_format(first: PictureFormat, runs: Sequence[tuple[PictureFormat, Fraction]]) -> PictureFormat:
    """The size and shape of the largest pictures, and the colour of those that show for longest.

    `runs` has each stretch's format and length. `first` describes the first frame, with what the container adds.
    """
    seconds = collections.defaultdict[PictureFormat, Fraction](Fraction)
    for picture, length in runs:
        seconds[picture] += length
    largest = max(seconds, key=lambda picture: (picture.width * picture.height, seconds[picture]))
    longest = max(seconds, key=lambda picture: (picture.layout.family != "gray", seconds[picture]))
    if longest != runs[0][0]:
        layout = first.layout if longest.layout == runs[0][0].layout else longest.layout
        first = dataclasses.replace(longest, layout=layout, display_matrix=first.display_matrix)
    return dataclasses.replace(first, width=largest.width, height=largest.height, pixel_aspect=largest.pixel_aspect)

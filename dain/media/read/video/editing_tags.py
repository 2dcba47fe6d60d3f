"""What an editor knows a clip by: its timecode, its reel, and its codec's profile."""

from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard

from dain.media.ffmpeg import is_timecode_track
from dain.media.read.opening import main_video, open_file
from dain.media.timecode import Timecode

_USUAL_COUNTS = (24, 25, 30, 48, 50, 60)
_DNXHD_ID_BYTES = slice(0x28, 0x2C)


def find_tag(container: InputContainer, video: av.VideoStream, name: str) -> str | None:
    """Each kind of file has another place for these tags."""
    for tags in (video.metadata, container.metadata, *(stream.metadata for stream in container.streams.data)):
        if value := next((value for key, value in tags.items() if key.lower() == name), None):
            return value
    return None


def read_timecode(text: str, rate: Fraction, count: int | None) -> Timecode | None:
    """Cameras that shoot 50 or 120 frames a second may count 25 or 30. The stored `count` of frames shows which."""
    own = max(1, round(rate))
    readings = [found for per_second in (own, *_USUAL_COUNTS) if (found := Timecode.parse(text, per_second))]
    return next((reading for reading in readings if reading.frames == count), next(iter(readings), None))


def stored_count(path: Path) -> int | None:
    """The frames since midnight, as the timecode track of a MOV or an MP4 has them."""
    with open_file(path) as container:
        if (track := next(filter(is_timecode_track, container.streams), None)) is None:
            return None
        for stream in container.streams:
            stream.discard = Discard.default if stream is track else Discard.all
        try:
            return int.from_bytes(bytes(next(container.demux(track)))[:4])
        except av.FFmpegError:  # Damage is the scan's to report.
            return None


def dnxhd_profile(path: Path) -> str:
    """DNxHD's profiles are numbered, and only a frame's header has the number."""
    with open_file(path) as container:
        packet = next(container.demux(main_video(container, path)))
        return f"DNXHD {int.from_bytes(memoryview(packet)[_DNXHD_ID_BYTES])}"

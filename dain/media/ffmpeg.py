"""What reading and writing both need of FFmpeg."""

import contextlib
import re
import threading
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition

from .formats import ancillary

# Tags need not be UTF-8, and their bytes pass through unchanged. From PyAV 19 on, they do so unasked.
TAG_OPTIONS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}

# Streaming hints, MPEG-4's list of a file's own tracks, and the copy of its index from which a GoPro repairs a file.
_INDEX_HANDLERS = re.compile(r"hint|MPEG-4 (Scene|ODSM)|GoPro SOS", re.IGNORECASE)

LogLine = tuple[int, str, str]  # The level, who speaks, and the text.


class Log:
    """One thread's lines up to a level. FFmpeg has one level for the whole process, which another thread may raise."""

    def __init__(self, lines: list[LogLine], level: int) -> None:
        self._lines, self._level = lines, level

    def __iter__(self) -> Iterator[LogLine]:
        return (line for line in self._lines if line[0] <= self._level)

    def take(self) -> list[LogLine]:
        """The lines since the last call."""
        lines = list(self) if self._lines else []
        self._lines.clear()
        return lines


class _SharedLogLevel:
    """Keeps FFmpeg's log as detailed as any thread needs it, and restores the program's settings after the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wanted: list[int] = []

    @contextlib.contextmanager
    def at_least(self, level: int) -> Iterator[None]:
        with self._lock:
            if not self._wanted:
                self._own_level, self._skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
            self._wanted.append(level)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._wanted.remove(level)
                self._apply()

    def _apply(self) -> None:
        av.logging.set_level(max(self._wanted, default=self._own_level))
        av.logging.set_skip_repeated(self._skips_repeats and not self._wanted)


_log_level = _SharedLogLevel()


@contextlib.contextmanager
def captured_log(level: int = av.logging.ERROR) -> Iterator[Log]:
    """What FFmpeg logs in this thread. Some damage, and some properties of frames, show nowhere else."""
    with av.logging.Capture() as lines, _log_level.at_least(level):
        yield Log(lines, level)


def error_cause(log: Iterable[LogLine], error: Exception) -> str:
    """The cause of an error. FFmpeg's first line says more than its error code, and may introduce a list."""
    lines = [text.strip() for _, _, text in log]
    if lines and lines[0].endswith(":"):
        return f"{lines[0]} {'; '.join(lines[1:])}"
    return lines[0] if lines else str(getattr(error, "strerror", None) or error)


def file_url(path: Path) -> str:
    """Without the prefix, FFmpeg takes what precedes a colon for a protocol."""
    return f"file:{path.absolute()}"


def stream_of(packet: av.Packet) -> av.stream.Stream:
    """Of a packet that was read from a file, and so has one."""
    assert packet.stream is not None
    return packet.stream


def is_after(packet: av.Packet, time: Fraction | None) -> bool:
    tick = None if is_cover(stream_of(packet)) else packet.dts
    return time is not None and tick is not None and tick * packet.time_base > time


def is_cover(stream: av.stream.Stream) -> bool:
    return Disposition.attached_pic in stream.disposition


def alpha_stream(video: av.VideoStream) -> av.VideoStream | None:
    """AVIF and HEIF keep a picture's alpha as a grey video beside it."""

    def shape(stream: av.VideoStream) -> tuple[int, int, int]:
        return stream.frames, stream.codec_context.width, stream.codec_context.height

    others = (other for other in _heif_streams(video) if other.index > video.index and shape(other) == shape(video))
    greys = (other for other in others if str(other.codec_context.pix_fmt).startswith("gray"))
    return next((grey for grey in greys if video.frames > 1 or grey.metadata.get("title") == "Alpha"), None)


def auxiliary_streams(video: av.VideoStream) -> set[int]:
    """The streams that are part of this video: its alpha, and an animated AVIF's or HEIF's stills of itself."""
    stills = {other.index for other in _heif_streams(video) if other.frames == 1 < video.frames}
    return stills | ({alpha.index} if (alpha := alpha_stream(video)) else set())


def further_videos(video: av.VideoStream) -> list[av.VideoStream]:
    """The file's other video tracks."""
    own = {video.index, *auxiliary_streams(video)}
    return [other for other in video.container.streams.video if other.index not in own and not is_cover(other)]


def _heif_streams(video: av.VideoStream) -> list[av.VideoStream]:
    is_heif = any(brand in video.container.metadata.get("compatible_brands", "") for brand in ("mif1", "msf1"))
    return [stream for stream in video.container.streams.video if stream.codec_context] if is_heif else []


def is_timecode_track(stream: av.stream.Stream) -> bool:
    """QuickTime's has one sample. A camera's track of data for each frame may bear a timecode too."""
    return stream.type == "data" and "timecode" in stream.metadata and stream.frames == 1


def is_caption_track(stream: av.stream.Stream) -> bool:
    """QuickTime may keep closed captions in a track of their own."""
    return stream.type == "subtitle" and stream.codec_context is not None and stream.codec_context.name == "cc_dec"


def is_ancillary(stream: av.stream.Stream) -> bool:
    return stream.type == "data" and stream.name == ancillary.CODEC


def is_rewritten(stream: av.stream.Stream) -> bool:
    """Whether a track is no content of its own: it is written anew, or only helps to find the file's bytes."""
    if stream.type != "data":
        return is_caption_track(stream)
    container, handler = cast(InputContainer, stream.container), stream.metadata.get("handler_name", "")
    has_chapters = stream.name == "bin_data" and "mov" in container.format.name and bool(container.chapters())
    is_index = stream.name == "dvd_nav_packet" or bool(_INDEX_HANDLERS.search(handler))
    return has_chapters or is_index or is_timecode_track(stream) or is_ancillary(stream)


def exact(rational: Any) -> Fraction | None:
    """A rate, an aspect or a time base, or None if it is not set. PyAV 19 has a class of its own for these."""
    return Fraction(rational.numerator, rational.denominator) if rational else None


def padded_packet(content: Any) -> av.Packet:
    """Decoders read a little past the end of their data, so it must lie in memory that FFmpeg allocated."""
    packet = av.Packet(memoryview(content).nbytes)
    packet.update(content)
    return packet


def copy_packet(packet: av.Packet, content: bytes | None = None) -> av.Packet:
    """With other `content`, it is for a packet that has no stream yet."""
    copy = padded_packet(packet if content is None else content)
    if content is None:
        copy.stream, copy.time_base = packet.stream, packet.time_base
    copy.is_keyframe = packet.is_keyframe
    copy.pts, copy.dts, copy.duration = packet.pts, packet.dts, packet.duration or 0
    for side_data in packet.iter_sidedata():
        copy.set_sidedata(side_data)
    return copy

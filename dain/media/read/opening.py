"""Opens inputs so that FFmpeg reads the named file or pipe, and never a playlist or the network."""

import contextlib
import functools
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition

from dain.cancellation import check_cancelled
from dain.errors import InputError
from dain.media.ffmpeg import TAG_OPTIONS, Log, LogLine, captured_log, error_cause, file_url, is_cover
from dain.media.formats import gif, motion_photo, png
from dain.options import MAX_SIDE, check_size

from .pipe_reader import MOST_HEADER_BYTES, PipeReader

# Formats that name other files or hosts, and those that would draw any text file as a video.
_REFUSED_FORMATS = {
    *("hls", "dash", "concat", "imf", "sdp", "vobsub", "webm_dash_manifest", "avisynth", "vapoursynth"),
    *("tty", "bin", "xbin", "adf", "idf"),
}
_APNG_AS_IN_BROWSERS = {"max_fps": "99", "default_fps": "10"}  # A frame of 10 ms or less shows for 100.
_LARGEST_ANIMATION_GIB = 2  # For those that are read into memory.
_MOST_BYTES_READ_AHEAD = 256 << 20
# A pipe cannot be opened twice. FFmpeg stops reading ahead as soon as it knows the format of every listed stream.
_WAIT_FOR_LATE_SOUND = {"analyzeduration": str(30 * av.time_base), "probesize": str(_MOST_BYTES_READ_AHEAD)}
# Matroska and NUT describe their streams in their headers, so a live one need not be read ahead.
_STARTS_WITH_FULL_HEADER, _NO_READING_AHEAD = (b"\x1aE\xdf\xa3", b"nut/"), {"probesize": "32"}

# The format is not known before opening, so every demuxer gets APNG's options. PyAV 19.1 would warn of each.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)


@contextlib.contextmanager
def read_failures(name: object) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error


@functools.cache
def _usual_options() -> dict[str, str]:
    formats = (av.ContainerFormat(name) for name in av.formats_available if name not in _REFUSED_FORMATS)
    allowed = sorted(format.name for format in formats if format.is_input and not format.no_file)
    return {"format_whitelist": ",".join(allowed), "protocol_whitelist": "file"}


def _open(
    source: Any, name: object, log: Iterable[LogLine], options: dict[str, str], format: str | None = None
) -> InputContainer:
    try:
        return av.open(
            source,
            "r",
            format,
            container_options=_usual_options() | options,
            options={"max_pixels": str(MAX_SIDE**2)},
            **TAG_OPTIONS,
        )
    except av.FFmpegError as error:
        cause = error_cause(log, error)
        if "whitelist" in cause:
            raise InputError(f"{name} is a playlist or a text, not a video; name the video file itself") from error
        if "Picture size" in cause:
            raise InputError(f"{name}: {cause}; the limit is {MAX_SIDE} pixels a side") from error
        raise InputError(f"{name} is not a video, or is truncated or damaged ({cause})") from error


def open_file(path: Path, options: dict[str, str] | None = None) -> InputContainer:
    with captured_log() as log:
        return open_logged(path, log, options)


def open_logged(path: Path, log: Log, options: dict[str, str] | None = None) -> InputContainer:
    """For a caller that is already capturing FFmpeg's log."""
    if retimed := _retimed_gif(path):
        return _open(io.BytesIO(retimed), path, log, {})
    if part := _video_in_photo(path):
        url = f"subfile,,start,{part.start},end,{part.stop},,:{file_url(path)}"
        return _open(url, path, log, (options or {}) | {"protocol_whitelist": "subfile,file"}, "mov")
    # Left to guess, FFmpeg takes a name such as 100%d.png for a pattern of stills, and an APNG with a long
    # colour profile for one still.
    if path.suffix.lower() in (".png", ".apng") or _is_apng(path):
        return _open(file_url(path), path, log, _APNG_AS_IN_BROWSERS, "apng")
    return _open(file_url(path), path, log, options or {})


def _video_in_photo(path: Path) -> range | None:
    with contextlib.suppress(OSError):  # FFmpeg will report a file that cannot be read.
        return motion_photo.find_video(path)
    return None


def _is_apng(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:  # FFmpeg will report a file that cannot be read.
        return png.is_animated(lambda size: _first_bytes(file, size))
    return False


def _first_bytes(file: BinaryIO, size: int) -> bytes:
    file.seek(0)
    return file.read(min(size, MOST_HEADER_BYTES))


def _retimed_gif(path: Path) -> bytes | None:
    with contextlib.suppress(OSError), path.open("rb") as file:  # FFmpeg will report a file that cannot be read.
        if file.read(len(gif.SIGNATURE)) == gif.SIGNATURE:
            status = path.stat()
            _check_animation_size(status.st_size, path, "a GIF")
            return _read_retimed_gif(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    return None


@functools.lru_cache(maxsize=1)  # A job opens its input several times.
def _read_retimed_gif(path: Path, _version: object) -> bytes | None:
    return gif.with_browser_delays(path.read_bytes())


def _check_animation_size(size: int, name: object, kind: str) -> None:
    if size > _LARGEST_ANIMATION_GIB << 30:
        raise InputError(f"{name} is too large: the limit for {kind} is {_LARGEST_ANIMATION_GIB} GiB")


def open_pipe(reader: PipeReader, name: str, is_live: bool = False) -> InputContainer:
    """GIF and APNG are read whole, as the one needs its delays mended, and FFmpeg seeks in the other."""
    if is_live and reader.peek(4) in _STARTS_WITH_FULL_HEADER:
        return _open(reader, name, [], _NO_READING_AHEAD)
    is_gif = reader.peek(len(gif.SIGNATURE)) == gif.SIGNATURE
    if not is_gif and not png.is_animated(reader.peek):
        return _open(reader, name, [], _WAIT_FOR_LATE_SOUND)
    pieces = []
    while piece := reader.read(io.DEFAULT_BUFFER_SIZE):
        _check_animation_size(reader.count, name, "an animation in a pipe")
        pieces.append(piece)
    content = b"".join(pieces)
    if is_gif:
        return _open(io.BytesIO(gif.with_browser_delays(content) or content), name, [], {})
    return _open(io.BytesIO(content), name, [], _APNG_AS_IN_BROWSERS, "apng")


def demux(container: InputContainer, *streams: av.stream.Stream) -> Iterator[av.Packet]:
    """`container.demux`, which fails after the last packet if a stream has appeared since the container was opened."""
    with contextlib.suppress(IndexError):
        for packet in container.demux(*streams):
            check_cancelled()
            yield packet


def check_not_encrypted(packet: av.Packet, name: object) -> None:
    """An encrypted video may begin with some seconds in the clear, so this takes each of its packets."""
    if packet.has_sidedata("encryption_info"):
        raise _encrypted(name)


def _encrypted(name: object) -> InputError:
    return InputError(f"{name} is encrypted (DRM), so its frames cannot be read")


def count_new_streams(container: InputContainer) -> int:
    """Those that have appeared since it was opened. PyAV shows them only in FFmpeg's description."""
    if container.format.name not in ("mpegts", "mpeg", "flv"):
        return 0
    return len(set(re.findall(r"^ +Stream #0:(\d+)", description(container), re.MULTILINE))) - len(container.streams)


def options_for_late_streams(container: InputContainer) -> dict[str, str]:
    """With these, opening reads on until it knows every stream of this file."""
    options = {"analyzeduration": str(2**62), "probesize": str(_MOST_BYTES_READ_AHEAD)}
    options |= {"scan_all_pmts": "1"} if container.format.name == "mpegts" else {}
    # MPEG's readers go back to the start afterwards, so they need not keep the packets that they passed.
    return options | ({"probesize": str(2**62), "fflags": "+nobuffer"} if "mpeg" in container.format.name else {})


def description(container: InputContainer) -> str:
    with captured_log(av.logging.INFO):
        return container.dumps_format()


def stream_side_data(container: InputContainer, stream: av.VideoStream, name: str) -> str | None:
    """The text about one kind of a stream's side data, which PyAV 18 shows only in FFmpeg's description of the file."""
    list_start = rf"^ +Stream #0:{stream.index}\b.*\n(?: {{4}}.*\n)*? {{4}}Side data:\n"
    found = re.search(rf"{list_start}(?: {{6}}.*\n)*? +{name}: (.*)$", description(container), re.I | re.M)
    return found[1] if found else None


def main_video(container: InputContainer, name: object, index: int | None = None) -> av.VideoStream:
    """With `index`, that stream counts as the main one."""
    videos = [stream for stream in container.streams.video if not is_cover(stream) and index in (None, stream.index)]
    if not videos:
        raise InputError(f"{name} holds no video")
    # An animated AVIF or HEIF also holds a still of itself, for viewers that cannot play it.
    # An MP4 may list a track that is empty, while 0 elsewhere only means that the count is not known.
    videos = [stream for stream in videos if stream.frames > 1] or [s for s in videos if s.frames != 1] or videos
    stream = next((stream for stream in videos if Disposition.default in stream.disposition), videos[0])
    if stream.codec_context is None or not stream.time_base:
        raise InputError(f"{name} is damaged, or its video is in a codec that cannot be decoded here")
    if "enc_key_id" in stream.metadata:
        raise _encrypted(name)
    check_size(stream.codec_context.width, stream.codec_context.height, name)
    return stream

"""Binary file objects as a job's input or output.

Both go through temporary files. A job reads its input several times, and checks its output before it hands it over.
"""

import dataclasses
import io
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, TypeGuard

from dain.cancellation import check_cancelled
from dain.errors import DainError, InputError
from dain.media.containers import BY_SUFFIX
from dain.media.naming import VIDEO_SUFFIXES
from dain.options import Settings

from .folder.ownership import file_id
from .planning.destination import default_name, write_failures
from .planning.given_frames import GivenFrames
from .planning.inputs import Name, find_inputs
from .results import Result

Stream = IO[bytes]

_UNNAMED_INPUT = "the input stream"
_CHUNK_BYTES = 2**22
# The first bytes of each container that an output keeps by default.
_SUFFIX_OF_START = {
    rb"....ftypqt": ".mov",
    rb"....ftyp(heic|heix|mif1|avif)": ".heic",
    rb"....ftyp": ".mp4",
    rb"\x1aE\xdf\xa3.{0,60}webm": ".webm",
    rb"GIF8": ".gif",
    rb"RIFF....WEBP": ".webp",
    rb"\x89PNG": ".png",
    rb"YUV4MPEG2": ".y4m",
}
_SUFFIX_OF_PIPE_FORMAT = {"y4m": ".y4m", "matroska": ".mkv"}


def is_stream(value: object) -> TypeGuard[Stream]:
    return not isinstance(value, os.PathLike) and (hasattr(value, "read") or hasattr(value, "write"))


def run_through_files(
    input: Any,
    output: Any,
    settings: Settings,
    run: Callable[[Any, Name | None, Settings, str | None], Result],
    name: str = _UNNAMED_INPUT,
) -> Result:
    """`run` takes the input, the output's name, the settings, and what to call a temporary input."""
    if settings.live:
        raise InputError('file objects pass through temporary files, so they cannot be live; give "-" for a pipe')
    if is_stream(input):
        _check_stream(input, "input", "read", "rb")
        input = _path_of(input) or input
    if is_stream(output):
        _check_stream(output, "output", "write", "wb")
    if is_stream(input) and output is None:
        raise InputError("an input stream has no name to give the output; pass one")
    with tempfile.TemporaryDirectory(prefix="dain-", ignore_cleanup_errors=True) as folder:
        source = _save(input, Path(folder)) if is_stream(input) else input
        label = name if is_stream(input) else None
        target = output
        if is_stream(output):
            target = Path(folder, "output" + _output_suffix(source, output, settings))
            settings = dataclasses.replace(settings, pipe_format=None)

        def plain(text: str) -> str:
            """Replaces the names of temporary files in a message, because they mean nothing to the caller."""
            return text.replace(str(source), label) if label else text

        try:
            result = run(source, target, settings, label)
        except DainError as error:
            error.args = (plain(str(error)),)
            raise
        result = dataclasses.replace(result, input=plain(result.input), notices=tuple(map(plain, result.notices)))
        if not is_stream(output):
            return result
        with write_failures("the output stream"), target.open("rb") as finished:
            _copy(finished, output)
        return dataclasses.replace(result, output=None)


def _check_stream(stream: Stream, role: str, method: str, mode: str) -> None:
    is_usable = hasattr(stream, method) and not getattr(stream, "closed", False)
    if not is_usable or isinstance(stream, io.TextIOBase) or not getattr(stream, f"{method[:4]}able", lambda: True)():
        raise InputError(f"the {role} must be a name, or a binary file that is open as with mode {mode!r}")


def _file_id_of(stream: Stream) -> tuple[int, int] | None:
    """None unless it is a plain open file. The descriptor of a GzipFile, say, holds other bytes than it gives."""
    raw = getattr(stream, "raw", stream)
    return file_id(raw.fileno()) if isinstance(raw, io.FileIO) else None


def _path_of(stream: Stream) -> Path | None:
    """The file that an input stream would give from start to end, which then needs no copy."""
    name, identity = getattr(stream, "name", None), _file_id_of(stream)
    if isinstance(name, str) and identity and identity == file_id(Path(name)) and stream.tell() == 0:
        stream.flush()
        return Path(name)
    return None


def _save(stream: Stream, folder: Path) -> Path:
    """Reads from the stream's position to its end, into a file whose suffix says what it holds."""
    path = folder / "input"
    with write_failures("a temporary copy of the input stream"), path.open("w+b") as copy:
        while chunk := stream.read(_CHUNK_BYTES):
            check_cancelled()
            copy.write(chunk)
        copy.seek(0)
        start = copy.read(128)
    if not start:
        raise InputError(f"{_UNNAMED_INPUT} has nothing left to read; if it was just written, call its seek(0)")
    suffixes = (suffix for pattern, suffix in _SUFFIX_OF_START.items() if re.match(pattern, start, re.DOTALL))
    return path.rename(path.with_suffix(next(suffixes, "")))


def _output_suffix(source: Name | Sequence[Name] | GivenFrames, output: Stream, settings: Settings) -> str:
    """`pipe_format` decides, or else the stream's name, or else the container that a default output would have."""
    inputs = source.inputs if isinstance(source, GivenFrames) else find_inputs(source)
    if (identity := _file_id_of(output)) and identity in map(file_id, inputs.files):
        raise InputError("the output is the input's own file, and inputs are never replaced")
    if settings.pipe_format:
        return _SUFFIX_OF_PIPE_FORMAT[settings.pipe_format]
    suffix = Path(str(getattr(output, "name", ""))).suffix.lower()
    if suffix in VIDEO_SUFFIXES and suffix not in BY_SUFFIX:
        raise InputError(f"cannot write {suffix} files; give the stream another name, or pass pipe_format")
    if suffix not in BY_SUFFIX:
        suffix = Path(default_name(inputs.files[0], settings)).suffix.lower() if inputs.kind == "video" else ".mp4"
        suffix = ".mkv" if inputs.kind == "pipe" and not isinstance(source, GivenFrames) else suffix
    if suffix != ".png" and not BY_SUFFIX[suffix].muxer:
        raise InputError(f"a stream holds one video, and {suffix} files hold one image each")
    return ".apng" if suffix == ".png" else suffix


def _copy(finished: Stream, output: Stream) -> None:
    while chunk := finished.read(_CHUNK_BYTES):
        while chunk:  # An unbuffered stream may take only a part.
            written = output.write(chunk)
            chunk = chunk[len(chunk) if written is None else written :]
    getattr(output, "flush", lambda: None)()

"""What reading and writing both need of FFmpeg."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

import av
import av.logging
from av.stream import Disposition

# Tags need not be UTF-8, and their bytes pass through unchanged.
TAG_ERRORS = "surrogateescape"

_log_lock = threading.RLock()


@contextlib.contextmanager
def captured_log(level: int = av.logging.ERROR) -> Iterator[list[tuple[int, str, str]]]:
    """What FFmpeg logs in this thread. Some damage, and some properties of frames, show nowhere else."""
    with _log_lock:
        level_before, skipped_before = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(level)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as log:
                yield log
        finally:
            av.logging.set_level(level_before)
            av.logging.set_skip_repeated(skipped_before)


def file_url(path: Path) -> str:
    """Without the prefix, FFmpeg takes what precedes a colon for a protocol."""
    return f"file:{path.absolute()}"


def is_cover(stream: av.stream.Stream) -> bool:
    return Disposition.attached_pic in stream.disposition

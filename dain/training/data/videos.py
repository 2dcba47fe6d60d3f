"""A video's frames as RGB, read as a job reads them. Only footage that holds videos loads this, and PyAV with it."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dain.media.containers import BY_SUFFIX
from dain.media.planes import FilterChain, new_frame
from dain.media.read.opening import read_failures
from dain.media.read.video.file_source import FileSource
from dain.media.write.video.conversion import conversion
from dain.notices import Notices
from dain.options import Settings

_RGB = "rgb24"


class Video:
    """Its frames are upright, and have the colours that a job would write to PNG. Damage gives a warning."""

    def __init__(self, path: Path) -> None:
        with self._reading(path) as notices:
            self._source = FileSource(path, Settings(allow_damage=True), notices)
        picture, self._filters = conversion(self._source.picture, BY_SUFFIX[".png"], _RGB)
        self.width, self.height = picture.width, picture.height
        self.frame_count = self._source.frame_count or 0

    def frames(self, start: int, stop: int) -> list[NDArray[np.uint8]]:
        source, chain, frames = self._source, None, []
        since, until = source.frame_time(start), source.frame_time(stop)
        with self._reading(source.name) as notices:
            for decoded in source.frames(since, notices):
                if decoded.time >= until:
                    break
                if decoded.time >= since:
                    frame = new_frame(source.picture, decoded.picture)
                    chain = chain or FilterChain(frame, self._filters)
                    frames += [np.array(rgb.to_ndarray(), np.uint8) for rgb in chain.process(frame)]
        return frames

    @staticmethod
    @contextlib.contextmanager
    def _reading(name: object) -> Iterator[Notices]:
        notices = Notices(quiet=True)
        with read_failures(name):
            yield notices
        if damage := notices.by_topic.get("damage"):
            warnings.warn(f"{damage}; what cannot be read is left out", stacklevel=2)


def open_video(path: Path) -> Video:
    with read_failures(path):
        return _open_video(path.absolute(), path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=4096)  # Opening reads the whole file, and a long one is taken in many pieces.
def _open_video(path: Path, _version: int) -> Video:
    return Video(path)

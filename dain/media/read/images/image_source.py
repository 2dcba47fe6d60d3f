"""What all sequences of images share as an input: their times, their identity and their decoding."""

import contextlib
import dataclasses
import hashlib
import math
import struct
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from dain.errors import InputError, one_line
from dain.media.ffmpeg import padded_packet
from dain.media.parallel import FramePool, threads_for
from dain.media.picture import FULL_RANGE, RGB_MATRIX, UNSPECIFIED, Layout, PictureFormat
from dain.media.planes import describe, working_layout
from dain.media.source import Frames, Source
from dain.notices import Notices
from dain.options import Settings, parse_rate
from dain.timing.clock import Clock
from dain.timing.spans import SourceFrame

DEFAULT_RATE = Fraction(24)

Reader = Callable[[int], list[np.ndarray]]  # From an image's index to its planes.

_FASTEST_STATED = 1000


class ImageSource(Source):
    """`files` has an entry for each image, so a file that holds several is listed as many times."""

    def __init__(self, name: str, files: list[Path], settings: Settings, notices: Notices) -> None:
        super().__init__(name, files)
        stated = self._stated_rate(self.files[0]) or 0
        rate = settings.input_fps or (parse_rate(stated, name) if 1 <= stated <= _FASTEST_STATED else DEFAULT_RATE)
        first = math.ceil(settings.start * rate) if settings.start else (settings.start_frame or 1) - 1
        limit = min(math.ceil(settings.end * rate) if settings.end else settings.end_frame or len(files), len(files))
        self._indices = range(first, limit)
        if not self._indices:
            raise InputError(f"{name} has no frames in the chosen part; it holds {len(files)} images")
        self.set_rate(rate)
        digest = hashlib.sha256()
        for path in (self.files[index] for index in self._indices):
            digest.update(ascii((path.name, path.stat().st_size, path.stat().st_mtime_ns)).encode())
        self.identity = digest.hexdigest()
        self._survey(notices)
        self.may_have_fields = self.codec_name == "dpx"

    def set_rate(self, rate: Fraction) -> None:
        """Spaces the chosen images at so many to the second."""
        self.clock = Clock(1 / rate, 0, rate, snaps=False, constant=True)
        self.zero, self.frame_count = Fraction(0), len(self._indices)
        self.first = self.origin = self._indices.start / rate
        self.end = self._indices.stop / rate

    def _stated_rate(self, path: Path) -> float | None:
        return None

    def _check_same_size(self, path: Path, size: tuple[int, int], first_size: tuple[int, int]) -> None:
        if size != first_size:
            first = self.files[self._indices[0]]
            raise InputError(f"{path} is {size[0]}x{size[1]}, but {first} is {first_size[0]}x{first_size[1]}")

    @abstractmethod
    def _survey(self, notices: Notices) -> None:
        """Checks every header, and sets `codec_name` and a `picture` that holds every image."""

    @abstractmethod
    def _reader(self, notices: Notices) -> Reader: ...

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        rate = self.clock.rate
        indices = range(max(self._indices.start, math.floor(since * rate)), self._indices.stop)
        for index, planes in zip(indices, self._images(indices, notices), strict=True):
            yield SourceFrame(index / rate, (index + 1) / rate, planes)

    def _images(self, indices: range, notices: Notices) -> Iterator[list[np.ndarray]]:
        with contextlib.closing(FramePool(lambda: self._reader(notices), self._reading_threads)) as pool:
            for index in indices:
                yield from pool.add(index)
            yield from pool.rest()

    @property
    def _reading_threads(self) -> int:
        return threads_for(self.picture.width, self.picture.height)


@contextlib.contextmanager
def image_failures(path: Path) -> Iterator[None]:
    """Names the image in the errors of its parser and its decoder."""
    try:
        yield
    except InputError:
        raise
    except av.FFmpegError as error:
        raise InputError(f"{path} is truncated or damaged ({error.strerror})") from error
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    except (LookupError, struct.error, RuntimeError) as error:
        raise InputError(f"{path} is truncated or damaged ({one_line(error)})") from error


def decode_image(path: Path, decoder: str) -> av.VideoFrame:
    context = av.Codec(decoder, "r").create("video")
    # A strict TIFF decoder refuses any tag that it does not know.
    context.options = {"err_detect": "crccheck" if context.name == "tiff" else "crccheck+explode"}
    try:
        frames = [*context.decode(padded_packet(path.read_bytes())), *context.decode(None)]
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path} is truncated or damaged ({error.strerror})") from error
    if not frames:
        raise InputError(f"{path} is truncated or damaged: it holds no picture")
    return frames[0]


def common_format(frames: Sequence[av.VideoFrame], has_alpha: bool) -> PictureFormat:
    """RGB or grey that holds all these frames, with the size and the tags of the first."""
    layouts = [working_layout(frame.format.name) for frame in frames]
    is_grey = not has_alpha and all(layout.family == "gray" for layout in layouts)
    return dataclasses.replace(
        describe(frames[0], None),
        layout=Layout("gray" if is_grey else "rgb", max(layout.depth for layout in layouts), alpha=has_alpha),
        range=FULL_RANGE,
        matrix=UNSPECIFIED if is_grey else RGB_MATRIX,
        chroma_location="unspecified",
    )

"""A sequence of images as the input."""

import dataclasses
import hashlib
import math
import warnings
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from dain.errors import InputError
from dain.media.ffmpeg import padded_packet
from dain.media.picture import FULL_RANGE, RGB_MATRIX, UNSPECIFIED, Layout
from dain.media.planes import describe, working_layout
from dain.media.read.metadata.gathering import image_metadata
from dain.media.read.video.conform import Conformer
from dain.media.source import Frames, Source
from dain.notices import Notices
from dain.options import MAX_SIDE, Settings, check_size, parse_rate
from dain.timing.clock import Clock
from dain.timing.spans import SourceFrame

from .profiles import ProfileConverter

DEFAULT_RATE = Fraction(24)

Reader = Callable[[int], list[np.ndarray]]  # From an image's index to its planes.

_FASTEST_STATED = 1000

# Pillow reads headers without decoding. FFmpeg decodes, because Pillow would cut 16-bit colour to 8.
_DECODERS = {"PNG": "png", "JPEG": "mjpeg", "MPO": "mjpeg", "TIFF": "tiff", "BMP": "bmp", "WEBP": "webp", "PPM": "ppm"}


class ImageHeader(NamedTuple):
    size: tuple[int, int]
    decoder: str
    has_alpha: bool
    kind: str  # Equal for images of one layout and one colour profile.


class ImageSource(Source):
    def __init__(self, name: str, files: list[Path], settings: Settings, notices: Notices) -> None:
        super().__init__(name, files)
        stated = self._stated_rate(self.files[0]) or 0
        rate = settings.input_fps or (parse_rate(stated, name) if 1 <= stated <= _FASTEST_STATED else DEFAULT_RATE)
        self.clock = Clock(1 / rate, 0, rate, snaps=False, constant=True)
        first = math.ceil(settings.start * rate) if settings.start else (settings.start_frame or 1) - 1
        limit = min(math.ceil(settings.end * rate) if settings.end else settings.end_frame or len(files), len(files))
        self._indices = range(first, limit)
        if not self._indices:
            raise InputError(f"{name} has no frames in the chosen part; it holds {len(files)} images")
        self.zero, self.first, self.origin, self.end = Fraction(0), first / rate, first / rate, limit / rate
        self.frame_count = len(self._indices)
        digest = hashlib.sha256()
        for path in (self.files[index] for index in self._indices):
            digest.update(ascii((path.name, path.stat().st_size, path.stat().st_mtime_ns)).encode())
        self.identity = digest.hexdigest()
        self._lossless = settings.lossless
        self._survey(notices)
        self.may_have_fields = self.codec_name == "dpx"

    def _stated_rate(self, path: Path) -> float | None:
        return None

    def _header(self, path: Path) -> ImageHeader:
        return _read_header(path)

    def _check_same_size(self, path: Path, size: tuple[int, int], first_size: tuple[int, int]) -> None:
        if size != first_size:
            first = self.files[self._indices[0]]
            raise InputError(f"{path} is {size[0]}x{size[1]}, but {first} is {first_size[0]}x{first_size[1]}")

    def _survey(self, notices: Notices) -> None:
        """Checks every header, and finds one layout that holds every image."""
        samples: dict[str, int] = {}
        self._decoders: dict[int, str] = {}
        kinds: dict[int, int] = {}  # For each image, the first one of its kind.
        first_size, alpha = None, False
        for index in self._indices:
            size, self._decoders[index], has_alpha, kind = self._header(self.files[index])
            alpha, first_size = alpha or has_alpha, first_size or size
            self._check_same_size(self.files[index], size, first_size)
            kinds[index] = samples.setdefault(kind, index)
        frames = [self._decode(index) for index in samples.values()]
        layouts = [working_layout(frame.format.name) for frame in frames]
        gray = all(layout.family == "gray" for layout in layouts)
        depth = max(layout.depth for layout in layouts)
        self.codec_name = self._decoders[self._indices[0]]
        self.picture = dataclasses.replace(
            describe(frames[0], None),
            layout=Layout("gray" if gray else "rgb", depth, alpha=alpha),
            range=FULL_RANGE,
            matrix=UNSPECIFIED if gray else RGB_MATRIX,
            chroma_location="unspecified",
        )
        found = {
            index: image_metadata(self.files[index], it) for index, it in zip(samples.values(), frames, strict=True)
        }
        self.metadata = found[self._indices[0]]
        foreign = {
            index: it.icc_profile for index, it in found.items() if self._is_foreign(index, it.icc_profile, notices)
        }
        self._foreign_profiles = {index: foreign[kind] for index, kind in kinds.items() if kind in foreign}

    def _is_foreign(self, index: int, profile: bytes | None, notices: Notices) -> bool:
        """Whether an image with this profile must be converted to that of the first image."""
        if profile == self.metadata.icc_profile:
            return False
        difference = f"{self.files[index]} has another ICC colour profile than the first image"
        try:
            if not ProfileConverter(profile, self.metadata.icc_profile, self.picture.layout).changes_colours:
                return False
        except ValueError:
            notices.add(
                f"{difference}, and one of the two does not fit the pictures; its colours were left as they are"
            )
            return False
        if self._lossless:
            raise InputError(f"{difference}, which one lossless output cannot hold; leave out --lossless to convert it")
        notices.add(f"{difference}; such images were converted to the colours of the first", topic="profiles")
        return True

    def _decode(self, index: int) -> av.VideoFrame:
        path = self.files[index]
        context = av.Codec(self._decoders[index], "r").create("video")
        # A strict TIFF decoder refuses any tag that it does not know.
        context.options = {"err_detect": "crccheck" if context.name == "tiff" else "crccheck+explode"}
        try:
            frames = [*context.decode(padded_packet(path.read_bytes())), *context.decode(None)]
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"{path} is truncated or damaged ({error.strerror})") from error
        if not frames:
            raise InputError(f"{path} is truncated or damaged: it holds no picture")
        return frames[0]

    def _reader(self, notices: Notices) -> Reader:
        conformer = Conformer(self.picture)
        converters = {
            profile: ProfileConverter(profile, self.metadata.icc_profile, self.picture.layout)
            for profile in set(self._foreign_profiles.values())
        }

        def read(index: int) -> list[np.ndarray]:
            planes = conformer.planes(self._decode(index))
            return (
                converters[self._foreign_profiles[index]].convert(planes) if index in self._foreign_profiles else planes
            )

        return read

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        read, rate = self._reader(notices), self.clock.rate
        for index in range(max(self._indices.start, math.floor(since * rate)), self._indices.stop):
            yield SourceFrame(index / rate, (index + 1) / rate, read(index))


def _read_header(path: Path) -> ImageHeader:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            check_size(*image.size, path)
            kind = repr((image.format, image.mode, image.has_transparency_data, [tile[3] for tile in image.tile[:1]]))
            kind += hashlib.sha256(image.info.get("icc_profile") or b"").hexdigest()
            return ImageHeader(image.size, _DECODERS[str(image.format)], image.has_transparency_data, kind)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is too large: the limit is {MAX_SIDE} pixels a side and 178 million in all"
        ) from error
    except InputError:
        raise
    except (OSError, KeyError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "it is not a PNG, JPEG, TIFF, BMP, WebP or PPM image"
        raise InputError(f"cannot read {path}: {cause}") from error

"""A sequence of images as the input."""

import dataclasses
import hashlib
import math
import warnings
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from dain.errors import InputError
from dain.media.ffmpeg import padded_packet
from dain.media.picture import FULL_RANGE, RGB_MATRIX, UNSPECIFIED, Layout
from dain.media.planes import describe, unkept_side_data, working_layout
from dain.media.source import Frames, Source
from dain.notices import Notices
from dain.options import MAX_SIDE, Settings, check_size
from dain.timing.clock import Clock
from dain.timing.spans import SourceFrame

from .conform import Conformer

DEFAULT_RATE = Fraction(24)

# Pillow reads headers without decoding. FFmpeg decodes, because Pillow would cut 16-bit colour to 8.
_DECODERS = {"PNG": "png", "JPEG": "mjpeg", "MPO": "mjpeg", "TIFF": "tiff", "BMP": "bmp", "WEBP": "webp", "PPM": "ppm"}


class ImageSource(Source):
    def __init__(self, name: str, files: list[Path], settings: Settings, notices: Notices) -> None:
        super().__init__(name, files)
        rate = settings.input_fps or DEFAULT_RATE
        self.clock = Clock(1 / rate, 0, rate, snaps=False, constant=True)
        first = math.ceil(settings.start * rate) if settings.start else (settings.start_frame or 1) - 1
        limit = min(math.ceil(settings.end * rate) if settings.end else settings.end_frame or len(files), len(files))
        self._indices = range(first, limit)
        if not self._indices:
            raise InputError(f"{name} has no frames in the chosen part; it holds {len(files)} images")
        self.zero, self.first, self.origin, self.end = Fraction(0), first / rate, first / rate, limit / rate
        self.frame_count = len(self._indices)
        self._survey(notices)

    def _survey(self, notices: Notices) -> None:
        """Checks every header, and finds one layout that holds every image."""
        digest = hashlib.sha256()
        samples: dict[str, int] = {}
        self._decoders: dict[int, str] = {}
        first, first_size, alpha = self.files[self._indices[0]], None, False
        for index in self._indices:
            path = self.files[index]
            size, self._decoders[index], has_alpha, kind = _read_header(path)
            alpha = alpha or has_alpha
            first_size = first_size or size
            if size != first_size:
                raise InputError(f"{path} is {size[0]}x{size[1]}, but {first} is {first_size[0]}x{first_size[1]}")
            samples.setdefault(kind, index)
            digest.update(ascii((path.name, path.stat().st_size, path.stat().st_mtime_ns)).encode())
        self.identity = digest.hexdigest()
        frames = [self._decode(index) for index in samples.values()]
        layouts = [working_layout(frame.format.name) for frame in frames]
        gray = all(layout.family == "gray" for layout in layouts)
        depth = 16 if any(layout.depth > 8 for layout in layouts) else 8
        self.codec_name = self._decoders[self._indices[0]]
        self.picture = dataclasses.replace(
            describe(frames[0], None),
            layout=Layout("gray" if gray else "rgb", depth, alpha=alpha),
            range=FULL_RANGE,
            matrix=UNSPECIFIED if gray else RGB_MATRIX,
            chroma_location="unspecified",
        )
        for what in unkept_side_data(frames[0]):
            notices.add(f"dropped {what}")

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

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        conformer, rate = Conformer(self.picture, self.name, notices, lossless=False), self.clock.rate
        for index in range(max(self._indices.start, math.floor(since * rate)), self._indices.stop):
            yield SourceFrame(index / rate, (index + 1) / rate, conformer.planes(self._decode(index), None))


def _read_header(path: Path) -> tuple[tuple[int, int], str, bool, str]:
    """The size, the decoder, whether there is alpha, and a key that is equal for images of one layout."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            check_size(*image.size, path)
            kind = repr((image.format, image.mode, image.has_transparency_data, [tile[3] for tile in image.tile[:1]]))
            return image.size, _DECODERS[str(image.format)], image.has_transparency_data, kind
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is too large: the limit is {MAX_SIDE} pixels a side and 178 million in all"
        ) from error
    except InputError:
        raise
    except (OSError, KeyError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "it is not a PNG, JPEG, TIFF, BMP, WebP or PPM image"
        raise InputError(f"cannot read {path}: {cause}") from error

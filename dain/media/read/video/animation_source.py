"""An animated WebP as the input. FFmpeg decodes only still ones, so Pillow reads it."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageSequence

from dain.errors import InputError
from dain.media.formats import webp
from dain.media.metadata import Metadata
from dain.media.picture import FULL_RANGE, RGB_MATRIX, Layout, PictureFormat
from dain.media.read.video.container_source import ContainerSource
from dain.media.source import Frames
from dain.notices import Notices
from dain.options import Settings, check_size
from dain.timing.clock import fit_clock
from dain.timing.spans import SourceFrame

_MILLISECOND = Fraction(1, 1000)
# Browsers show a frame of up to 10 ms for 100.
_NO_DELAY_MS, _DEFAULT_DELAY_MS = 10, 100


def is_webp(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(12)
    return head.startswith(b"RIFF") and head.endswith(b"WEBP")


def count_plays(file: Path | BinaryIO) -> int:
    """How often an animation shows, which FFmpeg does not pass on. 0 is for ever."""
    with contextlib.suppress(OSError, Image.DecompressionBombError), Image.open(file) as image:
        loop = image.info.get("loop")
        # GIF counts the repeats, and the others count the first showing too.
        return 1 if loop is None else loop + (image.format == "GIF" and loop > 0)
    return 0


class AnimationSource(ContainerSource):
    def __init__(self, path: Path, settings: Settings, notices: Notices) -> None:
        super().__init__(str(path), [path], settings)
        with self._opened() as image:
            check_size(*image.size, path)
            layout = Layout("rgb", alpha=image.has_transparency_data)
            self.picture = PictureFormat(*image.size, layout, RGB_MATRIX, FULL_RANGE)
            self.metadata = Metadata(image.info.get("icc_profile") or None)
            delays = [_delay(frame) for frame in ImageSequence.Iterator(image)]
        *ticks, end_tick = itertools.accumulate(delays, initial=0)
        self.clock = fit_clock(np.array(ticks), end_tick, _MILLISECOND, [1 / (delays[0] * _MILLISECOND)])
        self._times = [self.clock.seconds(tick) for tick in (*ticks, end_tick)]
        self.codec_name, self.identity = "webp", hashlib.sha256(path.read_bytes()).hexdigest()
        with path.open("rb") as file:
            self.profile = "lossless" if all(is_lossless for _, is_lossless in webp.frames(file)) else None
        self.may_have_fields = False
        self.zero, self.plays = Fraction(0), count_plays(path)
        self._indices = self._choose_part(self._times.__getitem__, len(ticks))
        self.frame_count = len(self._indices)
        self._start_at(self._times[self._indices.start])

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            with Image.open(self.files[0], formats=["WEBP"]) as image:
                yield image
        except (OSError, EOFError, Image.DecompressionBombError) as error:
            raise InputError(f"{self.name} is truncated or damaged ({error})") from error

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        assert self.end is not None
        has_alpha = self.picture.layout.alpha
        with self._opened() as image:
            for index in self._indices:
                if self._times[index + 1] >= since:
                    image.seek(index)
                    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
                    start, end = max(self._times[index], self.first), min(self._times[index + 1], self.end)
                    yield SourceFrame(start, end, [green, blue, red, *[alpha] * has_alpha])

    def decoding_start(self, time: Fraction) -> Fraction:
        return self.zero


def _delay(frame: Image.Image) -> int:
    frame.load()
    milliseconds = round(frame.info.get("duration", 0))
    return milliseconds if milliseconds > _NO_DELAY_MS else _DEFAULT_DELAY_MS

"""Arrays, tensors or PIL images as a job's input."""

import dataclasses
import itertools
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from torch import Tensor

from dain.errors import InputError
from dain.media.picture import FULL_RANGE, RGB_MATRIX, UNSPECIFIED
from dain.media.source import Frames, Source
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.arrays.frame_types import format_of, frame_type_of
from dain.pipeline.arrays.reading import DEFAULT_RATE, has_time, pixels_of, source_frames, time_and_pixels
from dain.timing.clip_length import spread_over_seconds
from dain.timing.clock import Clock

from .given_frames import GivenFrames

_TIME_BASE = Fraction(1, 90_000)  # For frames that bring their own times.


class ArraySource(Source):
    """Floats are stored in 8 bits, which every player shows, or in 16 where the output is to be lossless."""

    codec_name = "rawvideo"
    may_have_fields = False

    def __init__(self, given: GivenFrames, settings: Settings, notices: Notices) -> None:
        super().__init__(given.inputs.name, [])
        if settings.start or settings.end or settings.start_frame or settings.end_frame:
            raise InputError("start and end choose a part of a file; slice the frames instead")
        if given.clip.has_sound:
            notices.add("dropped the sound that came with the frames, because it does not state its sample rate")
        if settings.seconds:
            if not given.clip.is_in_memory or has_time(given.first):
                raise InputError("seconds takes a list or an array of frames that have no times of their own")
            settings = spread_over_seconds(settings, sum(1 for _ in given.clip.frames))
        self._settings, self._given = settings, given.clip.frames
        self._peak, self._sample_type = (65535, "uint16") if settings.lossless else (255, "uint8")
        frame_type = frame_type_of(pixels_of(given.first), given.channels_first, on_host=False)
        self._frame_type = frame_type._replace(split=lambda *frame: self._whole_numbers(frame_type.split(*frame)))
        self._unread = self._read()
        first = next(self._unread)
        self._unread = itertools.chain([first], self._unread)
        picture = format_of(first.picture)
        matrix = RGB_MATRIX if picture.layout.family == "rgb" else UNSPECIFIED
        self.picture = dataclasses.replace(picture, matrix=matrix, range=FULL_RANGE)
        self.zero = self.origin = self.first = first.time
        self.end = self.frame_count = self.identity = None
        step = first.end - first.time
        if given.clip.is_in_memory:
            self.frame_count, self.end = self._count_and_end(self._given)
            step = (self.end - self.first) / self.frame_count
        is_timed = has_time(given.first)
        rate = settings.input_fps or max((1 / step).limit_denominator(1001), Fraction(1, 1000))
        self.clock = Clock(_TIME_BASE if is_timed else 1 / rate, 0, rate, snaps=False, constant=not is_timed)

    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        return self._unread if self.end is None else self._read()

    def _read(self) -> Frames:
        return source_frames(self._given, self._settings, self._frame_type)

    def _count_and_end(self, frames: Iterable[Any]) -> tuple[int, Fraction]:
        period = 1 / (self._settings.input_fps or DEFAULT_RATE)
        times = [time_and_pixels(frame, index, period)[0] for index, frame in enumerate(frames)]
        # Times that do not rise are refused, by their frame's number, as they are read.
        last_step = abs(times[-1] - times[-2]) if len(times) > 1 else period
        return len(times), max(times) + last_step

    def _whole_numbers(self, planes: Any) -> list[np.ndarray]:
        peak = self._peak
        if isinstance(planes, Tensor):  # Rounded where it lies, so that a GPU sends a quarter of the bytes.
            if planes.is_floating_point() and peak == 255:
                planes = (planes.clamp(0, 1) * peak).round().byte()
            on_host = planes.cpu().numpy()
            planes = on_host.view(np.uint16) if on_host.dtype == np.int16 else on_host
        if planes[0].dtype.kind != "f":
            return list(planes)
        return [np.rint(plane.clip(0, 1) * peak).astype(self._sample_type) for plane in planes]

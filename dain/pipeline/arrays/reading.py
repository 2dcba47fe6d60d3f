"""A caller's frames, with or without times, as the pipeline's source frames."""

import math
import reprlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, SupportsFloat

from dain.errors import InputError
from dain.media.picture import PictureFormat
from dain.options import Settings
from dain.pipeline.footage import RawFrame
from dain.timing.spans import SourceFrame

from .frame_types import FrameType, Pixels, format_of

InputFrame = Pixels | tuple[SupportsFloat, Pixels]

DEFAULT_RATE = Fraction(24)
_FLOAT32_EPSILON = Fraction(1, 2**23)


def has_time(frame: InputFrame) -> bool:
    return isinstance(frame, tuple | list)


def pixels_of(frame: InputFrame) -> Pixels:
    return time_and_pixels(frame, 0, Fraction(0))[1]


def source_frames(frames: Iterable[InputFrame], settings: Settings, frame_type: FrameType) -> Iterator[RawFrame]:
    """Each frame waits for the next, which tells its end. Live ones go on at once, when there is a rate to guess by."""
    step = period = 1 / (settings.input_fps or DEFAULT_RATE)
    last: RawFrame | None = None
    is_held = False
    for index, frame in enumerate(frames):
        time, pixels = time_and_pixels(frame, index, period)
        picture = frame_type.split(pixels, index)
        if last:
            if format_of(picture) != format_of(last.picture):
                raise InputError(f"frame {index} is {_describe(format_of(picture))}, unlike the frames before it")
            if time <= last.time:
                raise InputError(f"frame {index} at {float(time):g} s does not come after the frame before it")
            step = time - last.time
            if is_held:
                yield SourceFrame(last.time, time, last.picture)
        last = SourceFrame(time, time + step, picture)
        is_held = not (settings.live and (index or settings.input_fps or not has_time(frame)))
        if not is_held:
            yield last
    if last and is_held:
        yield last


def time_and_pixels(frame: InputFrame, index: int, period: Fraction) -> tuple[Fraction, Pixels]:
    if not isinstance(frame, tuple | list):
        return index * period, frame
    if len(frame) != 2:
        raise InputError(f"frame {index} must be a picture, or a pair of a time and a picture, not {len(frame)} items")
    return _exact_time(frame[0], index), frame[1]


def _exact_time(time: Any, index: int) -> Fraction:
    """Takes Python's numbers, NumPy's, and arrays and tensors of one element."""
    try:
        number = time.item() if hasattr(time, "item") else time
        exact = Fraction(number) if math.isfinite(number) else None
    except (TypeError, ValueError, RuntimeError):
        exact = None
    if exact is None:
        raise InputError(f"frame {index} has the time {reprlib.repr(time)}, which is no number of seconds")
    if getattr(time, "itemsize", 8) >= 8:
        return exact.limit_denominator(10**9)
    # In float32, 1/24 is so far off that the frame would miss its place in the output.
    simplest_first = (exact.limit_denominator(10**digits) for digits in range(10))
    return next((near for near in simplest_first if abs(near - exact) <= _FLOAT32_EPSILON * abs(exact)), exact)


def _describe(picture: PictureFormat) -> str:
    channels = len(picture.plane_shapes)
    return f"{picture.layout.dtype} {(picture.height, picture.width, *[channels] * (channels > 1))}"

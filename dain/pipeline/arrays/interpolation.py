"""Interpolation for callers who bring their own decoder and encoder."""

import dataclasses
import itertools
import math
import os
import reprlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, Literal, NamedTuple, SupportsFloat

import numpy as np
import torch

from dain.devices import resolve_device
from dain.errors import InputError
from dain.mask import MaskOption
from dain.media.picture import PictureFormat
from dain.models import Interpolator
from dain.notices import Notices
from dain.options import Last, Number, Options, Precision, RampOption, Settings, check_options
from dain.pipeline.device.placement import PlacedModel, place_on_one
from dain.pipeline.footage import Footage, RawFrame
from dain.pipeline.looping import loop_end
from dain.pipeline.pipeline import Pipeline
from dain.pipeline.threads import closing
from dain.timing.spans import SourceFrame
from dain.timing.timeline import plan_timeline

from .frame_types import FrameType, Pixels, format_of, frame_type_of

InputFrame = Pixels | tuple[SupportsFloat, Pixels]

_FLOAT32_EPSILON = Fraction(1, 2**23)


class TimedFrame(NamedTuple):
    """`time` is in seconds. `pixels` is new, and of the kind, shape and type that came in."""

    time: Fraction
    pixels: Any


def interpolate_frames(
    frames: Iterable[InputFrame],
    *,
    factor: Number | None = None,
    fps: Number | None = None,
    slow: Number | None = None,
    ramp: RampOption | None = None,
    loop: bool = False,
    last: Last = "hold",
    shutter: Number | None = None,
    input_fps: Number | None = None,
    fields: Literal["auto", "progressive", "tff", "bff", "telecine"] = "progressive",
    cuts: bool = True,
    cut_sensitivity: Number | None = None,
    still_mask: "MaskOption | None" = None,
    dedup: bool = False,
    curves: bool = True,
    scale: Number | None = None,
    precision: Precision = "auto",
    model: str | Interpolator = "fast",
    weights: str | os.PathLike[str] | None = None,
    device: str | torch.device = "auto",
) -> Iterator[TimedFrame]:
    """Yields the frames of the faster video, reading only a few frames ahead. A loop reads them all first.

    A frame is a grey (H,W), RGB (H,W,3) or RGBA (H,W,4) array of uint8, uint16 or floats in 0..1, or a pair of its
    time in seconds and such an array. Frames without times are `input_fps` to the second, 24 unless given.
    A PIL image, or a tensor on any device, may stand for the array. So `frames` may be a
    (B,H,W,C) batch. Frames come back as the first one came, and tensors on a GPU never leave it.
    """
    if isinstance(frames, np.ndarray | torch.Tensor) and frames.shape[2:] in ((3,), (4,)):
        raise InputError(f"frames must be a (B,H,W,C) batch, but {tuple(frames.shape)} is a single picture")
    options = Options(factor=factor, fps=fps, slow=slow, ramp=ramp, loop=loop, shutter=shutter, input_fps=input_fps)
    options |= Options(cuts=cuts, cut_sensitivity=cut_sensitivity, still_mask=still_mask, dedup=dedup, last=last)
    settings = check_options(options | Options(fields=fields, curves=curves, scale=scale, precision=precision))
    placed = place_on_one(model, weights, device, settings)
    return _interpolate(frames, settings, placed, follows_frames=device == "auto")


def _interpolate(
    frames: Iterable[InputFrame], settings: Settings, placed: PlacedModel, follows_frames: bool
) -> Iterator[TimedFrame]:
    frames = iter(frames)
    opening = list(itertools.islice(frames, 1))
    if not opening:
        return
    example = _time_and_pixels(opening[0], 0, Fraction(0))[1]
    if follows_frames and isinstance(example, torch.Tensor) and (example.is_cuda or example.is_mps):
        placed = placed._replace(device=resolve_device(example.device))
    frame_type = frame_type_of(example, on_host=settings.fields != "progressive")
    source = _source_frames(itertools.chain(opening, frames), settings, frame_type)
    first = next(source)
    rate = settings.input_fps or 1 / (first.end - first.time)
    everything = itertools.chain([first], source)
    footage = Footage(format_of(first.picture), rate, first.time, None, lambda _: everything, frame_type.planes)
    timeline = plan_timeline(settings, rate, origin=Fraction(0), first=first.time)
    if settings.loop:
        kept = list(everything)
        footage = dataclasses.replace(footage, end=kept[-1].end, read=lambda _: kept)
        footage = dataclasses.replace(footage, end=(end := loop_end(footage, settings)))
        timeline = timeline.looping_at(end)
    # Closing this frees the device. Python 3.12.3 keeps the variables of a closed generator alive.
    with closing(Pipeline(footage, timeline, settings, placed, frame_type.join, Notices()).frames()) as made:
        for step, pixels in made:
            if step.slot and pixels is not None:
                yield TimedFrame(step.slot.time, pixels)


def _source_frames(frames: Iterable[InputFrame], settings: Settings, frame_type: FrameType) -> Iterator[RawFrame]:
    period = 1 / (settings.input_fps or Fraction(24))
    last_step = period
    held: tuple[Fraction, list[np.ndarray]] | None = None
    for index, frame in enumerate(frames):
        time, pixels = _time_and_pixels(frame, index, period)
        picture = frame_type.split(pixels, index)
        if held:
            if format_of(picture) != format_of(held[1]):
                raise InputError(f"frame {index} is {_describe(format_of(picture))}, unlike the frames before it")
            if time <= held[0]:
                raise InputError(f"frame {index} at {float(time):g} s does not come after the frame before it")
            last_step = time - held[0]
            yield SourceFrame(held[0], time, held[1])
        held = (time, picture)
    if held:
        yield SourceFrame(held[0], held[0] + last_step, held[1])


def _time_and_pixels(frame: InputFrame, index: int, period: Fraction) -> tuple[Fraction, Pixels]:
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

"""Interpolation for callers who bring their own decoder and encoder."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from dain.devices import resolve_device
from dain.errors import InputError
from dain.media.picture import PictureFormat
from dain.models import Interpolator
from dain.notices import Notices
from dain.options import Number, Options, Precision, RampOption, Settings, check_options
from dain.pipeline.device.placement import PlacedModel, place_on_one
from dain.pipeline.footage import Footage, RawFrame
from dain.pipeline.looping import loop_end
from dain.pipeline.pipeline import Pipeline
from dain.pipeline.threads import closing
from dain.timing.spans import SourceFrame
from dain.timing.timeline import plan_timeline

from .frame_types import Kind, Pixels, format_of, kind_of

InputFrame = Pixels | tuple[Fraction | float, Pixels]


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
    shutter: Number | None = None,
    input_fps: Number | None = None,
    fields: Literal["auto", "progressive", "tff", "bff", "telecine"] = "progressive",
    cuts: bool = True,
    cut_sensitivity: Number | None = None,
    still_mask: str | os.PathLike[str] | np.ndarray | None = None,
    dedup: bool = False,
    curves: bool = True,
    scale: Number | None = None,
    precision: Precision = "auto",
    model: str | Interpolator = "fast",
    weights: str | os.PathLike[str] | None = None,
    device: str | torch.device = "auto",
) -> Iterator[TimedFrame]:
    """Yields the frames of the faster video, reading only a few frames ahead. A loop reads them all first.

    A frame is a grey (H,W), RGB (H,W,3) or RGBA (H,W,4) array of uint8, uint16 or float32 in 0..1, or a pair of its
    time in seconds and such an array. Frames without times are `input_fps` to the second, 24 unless given.
    A PIL image, or a tensor on any device and also in half precision, may stand for the array. So `frames` may be a
    (B,H,W,C) batch. Frames come back as the first one came, and tensors on a GPU never leave it.
    """
    if isinstance(frames, np.ndarray | torch.Tensor) and frames.shape[2:] in ((3,), (4,)):
        raise InputError(f"frames must be a (B,H,W,C) batch, but {tuple(frames.shape)} is a single picture")
    options = Options(factor=factor, fps=fps, slow=slow, ramp=ramp, loop=loop, shutter=shutter, input_fps=input_fps)
    options |= Options(cuts=cuts, cut_sensitivity=cut_sensitivity, still_mask=still_mask, dedup=dedup)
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
    example = opening[0][1] if isinstance(opening[0], tuple) else opening[0]
    if follows_frames and isinstance(example, torch.Tensor) and (example.is_cuda or example.is_mps):
        placed = placed._replace(device=resolve_device(example.device))
    kind = kind_of(example, on_host=settings.fields != "progressive")
    source = _source_frames(itertools.chain(opening, frames), settings, kind)
    first = next(source)
    rate = settings.input_fps or 1 / (first.end - first.time)
    everything = itertools.chain([first], source)
    footage = Footage(format_of(first.picture), rate, first.time, None, lambda _: everything, kind.planes)
    timeline = plan_timeline(settings, rate, origin=Fraction(0), first=first.time)
    if settings.loop:
        kept = list(everything)
        footage = dataclasses.replace(footage, end=kept[-1].end, read=lambda _: kept)
        footage = dataclasses.replace(footage, end=(end := loop_end(footage, settings)))
        timeline = timeline.looping_at(end)
    # Closing this frees the device. Python 3.12.3 keeps the variables of a closed generator alive.
    with closing(Pipeline(footage, timeline, settings, placed, kind.join, Notices()).frames()) as made:
        for step, pixels in made:
            if step.slot and pixels is not None:
                yield TimedFrame(step.slot.time, pixels)


def _source_frames(frames: Iterable[InputFrame], settings: Settings, kind: Kind) -> Iterator[RawFrame]:
    period = 1 / (settings.input_fps or Fraction(24))
    last_step = period
    held: tuple[Fraction, list[np.ndarray]] | None = None
    for index, frame in enumerate(frames):
        time, given = frame if isinstance(frame, tuple) else (index * period, frame)
        if not math.isfinite(time):
            raise InputError(f"frame {index} has the time {time}")
        time, picture = Fraction(time).limit_denominator(10**9), kind.split(given, index)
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


def _describe(picture: PictureFormat) -> str:
    channels = len(picture.plane_shapes)
    return f"{picture.layout.dtype} {(picture.height, picture.width, *[channels] * (channels > 1))}"

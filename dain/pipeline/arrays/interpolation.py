"""Interpolation for callers who bring their own decoder and encoder."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import torch

from dain.devices import resolve_device
from dain.errors import InputError
from dain.mask import MaskOption
from dain.models import Interpolator
from dain.notices import Notices
from dain.options import Last, Number, Options, Precision, RampOption, Settings, check_options
from dain.pipeline.device.placement import PlacedModel, place_on_one
from dain.pipeline.footage import Footage
from dain.pipeline.looping import loop_end
from dain.pipeline.pipeline import Pipeline
from dain.pipeline.threads import closing
from dain.timing.clip_length import spread_over_seconds
from dain.timing.timeline import plan_timeline

from .clips import find_clip
from .frame_types import format_of, frame_type_of, gpu_of
from .reading import InputFrame, has_time, pixels_of, source_frames


class TimedFrame(NamedTuple):
    """`time` is in seconds. `pixels` is new, and of the kind, shape and type that came in."""

    time: Fraction
    pixels: Any


def interpolate_frames(
    frames: Iterable[InputFrame],
    *,
    channels_first: bool | None = None,
    factor: Number | None = None,
    fps: Number | None = None,
    slow: Number | None = None,
    ramp: RampOption | None = None,
    seconds: Number | None = None,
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
    live: bool = False,
    scale: Number | None = None,
    precision: Precision = "auto",
    model: str | Interpolator = "fast",
    weights: str | os.PathLike[str] | None = None,
    device: str | torch.device = "auto",
) -> Iterator[TimedFrame]:
    """Yields the frames of the faster video, reading only a few frames ahead. `loop` and `seconds` read them all.

    A frame is a grey (H,W), RGB (H,W,3) or RGBA (H,W,4) array of uint8, uint16 or floats in 0..1, or a pair of its
    time in seconds and such an array. Frames without times are `input_fps` to the second, 24 unless given.
    A PIL image, or a tensor on any device, may stand for the array. So `frames` may be a (B,H,W,C) batch, or what a
    video pipeline of diffusers returns. `channels_first` says that frames are (C,H,W); by default, their shape tells.
    Frames come back as the first one came, and tensors on a GPU never leave it.

    With `live`, a pair's frames come as soon as its second frame is read, and work is shed to keep the source's pace.
    """
    clip = find_clip(frames, channels_first)
    options = Options(factor=factor, fps=fps, slow=slow, ramp=ramp, loop=loop, shutter=shutter, input_fps=input_fps)
    options |= Options(cuts=cuts, cut_sensitivity=cut_sensitivity, still_mask=still_mask, dedup=dedup, last=last)
    options |= Options(fields=fields, curves=curves, live=live, scale=scale, precision=precision, seconds=seconds)
    settings = check_options(options)
    if clip.is_in_memory:  # It can wait, so none of its frames need go unrendered.
        settings = dataclasses.replace(settings, live=False)
    placed = place_on_one(model, weights, device, settings)
    return _interpolate(clip.frames, channels_first, settings, placed, follows_frames=device == "auto")


def _interpolate(
    frames: Iterable[InputFrame],
    channels_first: bool | None,
    settings: Settings,
    placed: PlacedModel,
    follows_frames: bool,
) -> Iterator[TimedFrame]:
    if settings.seconds and (frames := list(frames)):
        if has_time(frames[0]):
            raise InputError("seconds takes frames that have no times of their own")
        settings = spread_over_seconds(settings, len(frames))
    frames = iter(frames)
    opening = list(itertools.islice(frames, 1))
    if not opening:
        return
    example = pixels_of(opening[0])
    if follows_frames and (gpu := gpu_of(example)):
        placed = placed._replace(device=resolve_device(gpu))
    is_uploaded = placed.device.type != "cpu" and not gpu_of(example)  # Copies of arrays overlap the network's work.
    frame_type = frame_type_of(example, channels_first, on_host=is_uploaded or settings.fields != "progressive")
    source = source_frames(itertools.chain(opening, frames), settings, frame_type)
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

"""A VapourSynth filter. `examples/mpv.vpy` uses it in a player."""

import functools
import os
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal

import numpy as np
import torch
import vapoursynth as vs

from .errors import InputError
from .media.picture import CHROMA_NAMES, FULL_RANGE, LIMITED_RANGE, UNSPECIFIED, Layout, PictureFormat
from .models import Interpolator
from .notices import Notices
from .options import Number, Options, Precision, Settings, check_options, check_size
from .pipeline.device.placement import PlacedModel, place_on_one
from .pipeline.on_demand import Given, OnDemand
from .timing.numbering import NEIGHBOURS, Numbering
from .timing.timeline import plan_timeline

__all__ = ["interpolate"]

_MOST_FRAMES = 2**31 - 1
_CHROMA_LOCATIONS = dict(enumerate(["left", "center", "topleft", "top", "bottomleft", "bottom"]))
_GBR_OF_RGB = (1, 2, 0)


def interpolate(
    clip: vs.VideoNode,
    factor: Number | None = None,
    fps: Number | None = None,
    *,
    input_fps: Number | None = None,
    cuts: bool = True,
    cut_sensitivity: Number | None = None,
    curves: bool = True,
    scale: Number | None = None,
    precision: Precision = "auto",
    model: str | Interpolator = "fast",
    weights: str | os.PathLike[str] | None = None,
    device: str | torch.device = "auto",
) -> vs.VideoNode:
    """The clip with `factor` times as many frames, which is 2 unless given, or at `fps` frames a second.

    The clip is grey, YUV or RGB, of 8 to 16 bits or floats, and comes back in its format. `input_fps` is the usual rate
    of a clip that states none. The other options are those of `dain.interpolate_frames`.
    """
    options = Options(factor=factor, fps=fps, input_fps=input_fps, cuts=cuts, cut_sensitivity=cut_sensitivity)
    settings = check_options(options | Options(curves=curves, scale=scale, precision=precision))
    _check(clip)
    rate = _usual_rate(clip, settings)
    numbering = Numbering(clip.num_frames, plan_timeline(settings, rate, Fraction(0), Fraction(0)).rate / rate)
    selector = _Selector(rate, numbering, settings, place_on_one(model, weights, device, settings))
    new_rate = clip.fps * numbering.ratio
    # A player does not know the length, and states an enormous one.
    length = min(numbering.frames, _MOST_FRAMES)
    template = clip.std.BlankClip(length=length, fpsnum=new_rate.numerator, fpsden=new_rate.denominator)

    def neighbour(offset: int, n: int) -> vs.VideoNode:
        return clip[min(max(numbering.source(n) + offset, 0), numbering.source_frames - 1)]

    clips = [template.std.FrameEval(functools.partial(neighbour, offset), clip_src=clip) for offset in NEIGHBOURS]
    return template.std.ModifyFrame(clips, selector.frame)


def _check(clip: vs.VideoNode) -> None:
    if not isinstance(clip, vs.VideoNode):
        raise TypeError(f"clip must be a VideoNode, not {type(clip).__name__}")
    if not (clip.format and clip.format.id and clip.width):
        raise InputError("the clip's format or size varies; give it one with core.resize")
    is_too_deep = clip.format.sample_type == vs.INTEGER and clip.format.bits_per_sample > 16
    if is_too_deep or (clip.format.subsampling_w, clip.format.subsampling_h) not in CHROMA_NAMES:
        raise InputError(f"{clip.format.name} is not supported; convert the clip with core.resize")
    check_size(clip.width, clip.height, "the clip")


def _usual_rate(clip: vs.VideoNode, settings: Settings) -> Fraction:
    if clip.fps and settings.input_fps:
        raise InputError(f"input_fps is for a clip that states no rate, and this has {clip.fps}; use std.AssumeFPS")
    if settings.fps and not (clip.fps or settings.input_fps):
        raise InputError("the clip states no frame rate, so fps needs input_fps; or give factor")
    return clip.fps or settings.input_fps or Fraction(24)


class _Selector:
    """Makes an output frame from the source frames around it. VapourSynth calls it from one thread at a time."""

    def __init__(self, rate: Fraction, numbering: Numbering, settings: Settings, placed: PlacedModel) -> None:
        self._rate, self._numbering, self._settings, self._placed = rate, numbering, settings, placed
        self._notices = Notices()
        self._server: tuple[PictureFormat, OnDemand[vs.VideoFrame]] | None = None

    def frame(self, n: int, f: Sequence[vs.VideoFrame]) -> vs.VideoFrame:
        numbering = self._numbering
        source = numbering.source(n)
        frames = {number: f[number - source - NEIGHBOURS.start] for number in numbering.neighbours(source)}
        current, picture = frames[source], _describe(frames[source])
        if current.props.get("_FieldBased"):
            self._notices.add("the clip is marked as interlaced, but was taken as whole pictures; deinterlace it first")
        given = {
            number: Given(
                functools.partial(_read, frame, picture.layout),
                _seconds(frame.props) or 1 / self._rate,
                _ends_shot(frame, frames.get(number + 1)),
            )
            for number, frame in frames.items()
        }
        made = self._server_for(picture, current.format).frame(n, list(given.values()))
        result = current.copy() if made is None else _with_properties(made, current)
        lengths = [frame.length for number, frame in given.items() if number >= source]
        self._retime(result.props, n, lengths)
        return result

    def _server_for(self, picture: PictureFormat, format: vs.VideoFormat) -> OnDemand[vs.VideoFrame]:
        """Colour is told by each frame's properties, and a player gives no frame before the script has run."""
        if not self._server or self._server[0] != picture:
            self._server = None
            keep = functools.partial(_write, vs.core.core, format, picture.layout)
            plan = (self._rate, self._numbering, self._settings, self._placed)
            self._server = picture, OnDemand(picture, *plan, keep, self._notices)
        return self._server[1]

    def _retime(self, props: Any, n: int, lengths: Sequence[Fraction]) -> None:
        duration = self._numbering.duration(n, lengths).limit_denominator(10**12)
        props["_DurationNum"], props["_DurationDen"] = duration.numerator, duration.denominator
        if "_AbsoluteTime" in props:
            props["_AbsoluteTime"] += float(self._numbering.share(n) * lengths[0])
        numbers = self._numbering.numbers(self._numbering.source(n))
        for mark, holder in (("_SceneChangePrev", numbers[0]), ("_SceneChangeNext", numbers[-1])):
            if mark in props and n != holder:
                props[mark] = 0


def _seconds(props: Any) -> Fraction | None:
    above, below = props.get("_DurationNum", 0), props.get("_DurationDen", 0)
    return Fraction(above, below) if above > 0 and below > 0 else None


def _ends_shot(frame: vs.VideoFrame, following: vs.VideoFrame | None) -> bool | None:
    begins_shot = None if following is None else following.props.get("_SceneChangePrev")
    marks = [frame.props.get("_SceneChangeNext"), begins_shot]
    return None if marks == [None, None] else any(marks)


def _describe(frame: vs.VideoFrame) -> PictureFormat:
    format, props = frame.format, frame.props
    families: dict[int, Literal["gray", "yuv", "rgb"]] = {vs.GRAY: "gray", vs.YUV: "yuv", vs.RGB: "rgb"}
    family, is_float = families[format.color_family], format.sample_type == vs.FLOAT
    depth, shift = 32 if is_float else format.bits_per_sample, (format.subsampling_w, format.subsampling_h)
    if family == "gray" and "_Alpha" in props:
        raise InputError("a grey clip with _Alpha is not supported; convert it to RGB")
    # Newer releases have _Range, in which 0 and 1 mean the opposite.
    is_full = props["_Range"] if "_Range" in props else not props["_ColorRange"] if "_ColorRange" in props else None
    return PictureFormat(
        frame.width,
        frame.height,
        Layout(family, depth, shift, alpha="_Alpha" in props),
        matrix=int(props.get("_Matrix", UNSPECIFIED)),
        range=FULL_RANGE if is_float or is_full else 0 if is_full is None else LIMITED_RANGE,
        chroma_location=_CHROMA_LOCATIONS.get(props.get("_ChromaLocation"), "unspecified"),
    )


def _views(frame: vs.VideoFrame, alpha: vs.VideoFrame | None) -> list[np.ndarray]:
    order = _GBR_OF_RGB if frame.format.color_family == vs.RGB else range(frame.format.num_planes)
    return [*(np.asarray(frame[plane]) for plane in order), *([] if alpha is None else [np.asarray(alpha[0])])]


def _offset(layout: Layout, plane: int) -> float:
    """Float chroma lies around 0 in VapourSynth, and in 0..1 in the pipeline."""
    return 0.5 if layout.family == "yuv" and layout.depth == 32 and plane in (1, 2) else 0


def _read(frame: vs.VideoFrame, layout: Layout) -> list[np.ndarray]:
    views = (view.astype(layout.dtype, copy=False) for view in _views(frame, frame.props.get("_Alpha")))
    return [view + offset if (offset := _offset(layout, plane)) else view for plane, view in enumerate(views)]


def _write(core: vs.Core, format: vs.VideoFormat, layout: Layout, planes: Sequence[np.ndarray]) -> vs.VideoFrame:
    size, alpha = planes[0].shape[::-1], None
    frame = core.create_video_frame(format, *size)
    if layout.alpha:
        grey = core.query_video_format(vs.GRAY, format.sample_type, format.bits_per_sample)
        alpha = core.create_video_frame(grey, *size)
    for index, (view, plane) in enumerate(zip(_views(frame, alpha), planes, strict=True)):
        np.copyto(view, plane - offset if (offset := _offset(layout, index)) else plane)
    if alpha is not None:
        frame.props["_Alpha"] = alpha
    return frame


def _with_properties(made: vs.VideoFrame, source: vs.VideoFrame) -> vs.VideoFrame:
    """All of the source frame's, but for those that tell of its pixels alone."""
    own = dict(made.props)
    made.props = source.props
    made.props.pop("_PictType", None)
    made.props.update(own)
    return made

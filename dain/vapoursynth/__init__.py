"""A VapourSynth filter. `examples/mpv.vpy` uses it in a player."""

import functools
import os
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import torch
import vapoursynth as vs

from dain.errors import InputError
from dain.media.picture import CHROMA_NAMES, PictureFormat
from dain.models import Interpolator
from dain.notices import Notices
from dain.options import Number, Options, Precision, Settings, check_options, check_size
from dain.pipeline.device.placement import PlacedModel, place_on_one
from dain.pipeline.on_demand import InputFrame, OnDemandPipeline
from dain.timing.numbering import NEIGHBOURS, Numbering
from dain.timing.timeline import plan_timeline

from .frames import describe, new_frame, read_planes, with_properties
from .sources import PAST_THE_END, with_padded_end, without_combing

__all__ = ["interpolate"]

_MAX_FRAMES = 2**31 - 1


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
    notices = Notices()
    selector = _Selector(rate, numbering, settings, place_on_one(model, weights, device, settings), notices)
    clip = without_combing(with_padded_end(clip), notices)
    new_rate = clip.fps * numbering.ratio
    # A player does not know the length, and states an enormous one.
    length = min(numbering.frames, _MAX_FRAMES)
    template = clip.std.BlankClip(length=length, fpsnum=new_rate.numerator, fpsden=new_rate.denominator)

    def neighbour(offset: int, n: int) -> vs.VideoNode:
        return clip[min(max(numbering.source_of(n) + offset, 0), numbering.source_frames - 1)]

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

    def __init__(
        self, rate: Fraction, numbering: Numbering, settings: Settings, placed: PlacedModel, notices: Notices
    ) -> None:
        self._rate, self._numbering, self._settings, self._placed = rate, numbering, settings, placed
        self._notices = notices
        self._server: tuple[PictureFormat, OnDemandPipeline[vs.VideoFrame]] | None = None

    def frame(self, n: int, f: Sequence[vs.VideoFrame]) -> vs.VideoFrame:
        numbering = self._numbering
        source = numbering.source_of(n)
        frames = {number: f[number - source - NEIGHBOURS.start] for number in numbering.neighbours(source)}
        current, picture = frames[source], describe(frames[source])
        if PAST_THE_END in current.props:
            raise EOFError("the film has ended")  # mpv takes the first failure after its last frame for the end.
        given = {
            number: InputFrame(
                functools.partial(read_planes, frame, picture.layout),
                _seconds(frame.props) or 1 / self._rate,
                _ends_shot(frame, frames.get(number + 1)),
            )
            for number, frame in frames.items()
        }
        made = self._server_for(picture, current.format).frame(n, list(given.values()))
        result = current.copy() if made is None else with_properties(made, current)
        lengths = [frame.length for number, frame in given.items() if number >= source]
        self._retime(result.props, n, lengths)
        return result

    def _server_for(self, picture: PictureFormat, format: vs.VideoFormat) -> OnDemandPipeline[vs.VideoFrame]:
        """The pipeline for this clip. It is made at the first request, because only a frame has the colour tags."""
        if not self._server or self._server[0] != picture:
            self._server = None
            keep = functools.partial(new_frame, vs.core.core, format, picture.layout)
            plan = (self._rate, self._numbering, self._settings, self._placed)
            self._server = picture, OnDemandPipeline(picture, *plan, keep, self._notices)
        return self._server[1]

    def _retime(self, props: Any, n: int, lengths: Sequence[Fraction]) -> None:
        duration = self._numbering.duration(n, lengths).limit_denominator(10**12)
        props["_DurationNum"], props["_DurationDen"] = duration.numerator, duration.denominator
        if "_AbsoluteTime" in props:
            props["_AbsoluteTime"] += float(self._numbering.offset_in_source(n) * lengths[0])
        numbers = self._numbering.outputs_of(self._numbering.source_of(n))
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

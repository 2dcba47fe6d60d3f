"""VapourSynth's frames to the pipeline's planes and back."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import vapoursynth as vs

from dain.errors import InputError
from dain.media.picture import FULL_RANGE, LIMITED_RANGE, LINEAR_TRANSFER, UNSPECIFIED, Layout, PictureFormat

_CHROMA_LOCATIONS = dict(enumerate(["left", "center", "topleft", "top", "bottomleft", "bottom"]))
_GBR_OF_RGB = (1, 2, 0)


def describe(frame: vs.VideoFrame) -> PictureFormat:
    format, props = frame.format, frame.props
    families: dict[int, Literal["gray", "yuv", "rgb"]] = {vs.GRAY: "gray", vs.YUV: "yuv", vs.RGB: "rgb"}
    family, is_float = families[format.color_family], format.sample_type == vs.FLOAT
    depth, shift = 32 if is_float else format.bits_per_sample, (format.subsampling_w, format.subsampling_h)
    if family == "gray" and "_Alpha" in props:
        raise InputError("a grey clip with _Alpha is not supported; convert it to RGB")
    # Newer releases have _Range, in which 0 and 1 mean the opposite.
    is_full = props["_Range"] if "_Range" in props else not props["_ColorRange"] if "_ColorRange" in props else None
    is_linear = is_float and family != "yuv" and props.get("_Transfer") == LINEAR_TRANSFER
    return PictureFormat(
        frame.width,
        frame.height,
        Layout(family, depth, shift, alpha="_Alpha" in props),
        matrix=int(props.get("_Matrix", props.get("_ColorSpace", UNSPECIFIED))),  # mpv sets only the second.
        transfer=LINEAR_TRANSFER if is_linear else UNSPECIFIED,
        range=FULL_RANGE if is_float or is_full else 0 if is_full is None else LIMITED_RANGE,
        chroma_location=_CHROMA_LOCATIONS.get(props.get("_ChromaLocation"), "unspecified"),
    )


def _views(frame: vs.VideoFrame, alpha: vs.VideoFrame | None) -> list[np.ndarray]:
    order = _GBR_OF_RGB if frame.format.color_family == vs.RGB else range(frame.format.num_planes)
    return [*(np.asarray(frame[plane]) for plane in order), *([] if alpha is None else [np.asarray(alpha[0])])]


def _offset(layout: Layout, plane: int) -> float:
    """Float chroma lies around 0 in VapourSynth, and in 0..1 in the pipeline."""
    return 0.5 if layout.family == "yuv" and layout.depth == 32 and plane in (1, 2) else 0


def read_planes(frame: vs.VideoFrame, layout: Layout) -> list[np.ndarray]:
    views = (view.astype(layout.dtype, copy=False) for view in _views(frame, frame.props.get("_Alpha")))
    return [view + offset if (offset := _offset(layout, plane)) else view for plane, view in enumerate(views)]


def new_frame(core: vs.Core, format: vs.VideoFormat, layout: Layout, planes: Sequence[np.ndarray]) -> vs.VideoFrame:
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


def with_properties(made: vs.VideoFrame, source: vs.VideoFrame) -> vs.VideoFrame:
    """Gives `made` the properties of `source`, except those that describe the source's own pixels."""
    own = dict(made.props)
    made.props = source.props
    made.props.pop("_PictType", None)
    made.props.update(own)
    return made

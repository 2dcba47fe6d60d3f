"""Brings decoded frames into the job's working format: planar, and of one size, shape and colour."""

import dataclasses
from fractions import Fraction

import av
import numpy as np

from dain.media.colour_conversion import ColourConverter, ColourSpace
from dain.media.picture import BT601, HLG, PQ, UNSPECIFIED, PictureFormat
from dain.media.planes import FilterChain, colour_coding, plane_views, scaling, working_layout

TimedFrame = tuple[Fraction, av.VideoFrame]

_MATRIX_NAMES = {0: "", 1: "BT.709", 5: "BT.601", 6: "BT.601", 9: "BT.2020"}
_PRIMARIES_NAMES = {1: "BT.709", 5: "PAL", 6: "NTSC", 7: "NTSC", 9: "BT.2020", 11: "DCI-P3", 12: "Display P3"}
_BAR_STEP = 2  # Bars keep to whole chroma samples, and to the order of the fields.


def format_name(picture: PictureFormat, other: PictureFormat) -> str:
    """For a notice. It names the shape and the primaries only if those of `other` differ."""
    words = [f"{picture.width}x{picture.height}"]
    if (picture.pixel_aspect or 1) != (other.pixel_aspect or 1):
        aspect = picture.aspect.limit_denominator(20)
        words.append(f"({aspect.numerator}:{aspect.denominator})")
    matrix = _matrix(picture)
    words += [picture.layout.name, _MATRIX_NAMES.get(matrix, f"matrix {matrix}"), "full range" * picture.full_range]
    if not ColourSpace.of(picture).looks_like(ColourSpace.of(other)):
        words.append({PQ: "PQ", HLG: "HLG"}.get(picture.transfer, "SDR"))
        if (name := _PRIMARIES_NAMES.get(picture.primaries)) and name not in words:
            words.append(f"with {name} primaries")
    return " ".join(filter(None, words))


def _matrix(picture: PictureFormat) -> int:
    matrix = picture.likely_matrix if picture.layout.family == "yuv" else 0
    return BT601 if _MATRIX_NAMES.get(matrix) == "BT.601" else matrix


def looks_alike(one: PictureFormat, other: PictureFormat) -> bool:
    """Whether the same samples show the same picture in both."""
    codings = [(it.width, it.height, it.aspect, it.layout, it.full_range, _matrix(it)) for it in (one, other)]
    return codings[0] == codings[1] and ColourSpace.of(one).looks_like(ColourSpace.of(other))


class Conformer:
    """Hands out a frame's planes. Frames in the working format, which is nearly all of them, are not touched."""

    def __init__(self, picture: PictureFormat) -> None:
        self._picture = picture
        self._kind: object = None
        self._converter: _Converter | None = None
        self._selector: tuple[object, FilterChain] | None = None
        self.found = picture  # The last frame's own format.

    def planes(self, frame: av.VideoFrame, surveyed: PictureFormat | None = None) -> list[np.ndarray]:
        """`surveyed` is the format of the frame's keyframe, where the stream is known to change its format."""
        tags = (frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc)
        kind = (frame.width, frame.height, frame.format.name, tags, frame.interlaced_frame, surveyed)
        if kind != self._kind:
            self._kind, self.found = kind, self._format_of(frame, surveyed)
            is_ready = frame.format.name == self._picture.layout.name and looks_alike(self.found, self._picture)
            self._converter = None if is_ready else _Converter(self.found, self._picture, frame.interlaced_frame)
        return self._converter.planes(frame) if self._converter else plane_views(frame, self._picture.layout)

    def _format_of(self, frame: av.VideoFrame, surveyed: PictureFormat | None) -> PictureFormat:
        layout = working_layout(frame.format.name)
        # A frame does not tell its pixel aspect, and one with no colour tags keeps those of the frames before it.
        if surveyed and (surveyed.width, surveyed.height) == (frame.width, frame.height):
            return dataclasses.replace(surveyed, layout=layout)
        matrix, range_ = colour_coding(frame)
        found = dataclasses.replace(
            self._picture, width=frame.width, height=frame.height, layout=layout, matrix=matrix, range=range_
        )
        if frame.format.name.startswith("yuvj") and self._picture.layout.family == "rgb":
            return dataclasses.replace(found, chroma_location="center", matrix=BT601)  # As in every JPEG.
        if frame.color_trc in (0, UNSPECIFIED):
            return found
        return dataclasses.replace(found, primaries=frame.color_primaries or UNSPECIFIED, transfer=frame.color_trc)

    def top_first(self, frame: av.VideoFrame) -> bool | None:
        """None unless the frame is marked as interlaced. PyAV has no property for the order, but a filter sees it."""
        if not frame.interlaced_frame:
            return None
        kind = (frame.width, frame.height, frame.format.name)
        if not self._selector or self._selector[0] != kind:
            self._selector = kind, FilterChain(frame, [("select", "eq(interlace_type,TOPFIRST)")])
        return bool(list(self._selector[1].process(frame)))


class _Converter:
    """From one format to another. A picture of another shape keeps it, between bars."""

    def __init__(self, source: PictureFormat, target: PictureFormat, is_interlaced: bool) -> None:
        self._target = target
        self._chain: FilterChain | None = None
        space = ColourSpace.of(target)
        self._colour = None if ColourSpace.of(source).looks_like(space) else ColourConverter(source, space)
        across = _bar(target.width, source.aspect / target.aspect, _BAR_STEP)
        down = _bar(target.height, target.aspect / source.aspect, _BAR_STEP * (1 + is_interlaced))
        self._left, self._top = across, down
        width, height = target.width - 2 * across, target.height - 2 * down
        inner = dataclasses.replace(target, width=width, height=height, matrix=target.likely_matrix)
        by_field = is_interlaced and source.height != inner.height
        self._filters = scaling(self._colour.picture if self._colour else source, inner, target.layout.name, by_field)

    def planes(self, frame: av.VideoFrame) -> list[np.ndarray]:
        frame = self._colour.convert(frame) if self._colour else frame
        self._chain = self._chain or FilterChain(frame, self._filters)
        (frame,) = self._chain.process(frame)
        planes = plane_views(frame, self._target.layout)
        return [self._between_bars(*item) for item in enumerate(planes)] if self._left or self._top else planes

    def _between_bars(self, index: int, plane: np.ndarray) -> np.ndarray:
        """They are black, or transparent where there is alpha."""
        target, layout = self._target, self._target.layout
        is_chroma = layout.family == "yuv" and index in (1, 2)
        level = 128 if is_chroma else 0 if target.full_range or index == 3 else 16
        across, down = layout.chroma_shift if is_chroma else (0, 0)
        whole = np.full(target.plane_shapes[index], level << layout.depth - 8, layout.dtype)
        whole[self._top >> down :, self._left >> across :][: plane.shape[0], : plane.shape[1]] = plane
        return whole


def _bar(side: int, filled: Fraction, step: int) -> int:
    """The thickness of each of two bars, beside a picture that fills this share of a side."""
    return step * max(0, min(round(side * (1 - filled) / 2 / step), (side - step) // 2 // step))

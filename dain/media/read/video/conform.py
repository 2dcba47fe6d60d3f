"""Brings decoded frames into the job's working format: planar and of one size."""

import dataclasses
from fractions import Fraction

import av
import numpy as np

from dain.errors import InputError
from dain.media.picture import BT601, PictureFormat
from dain.media.planes import FilterChain, colour_coding, plane_views, scaling, working_layout
from dain.notices import Notices, clock_time
from dain.options import check_size

Decoded = tuple[Fraction, av.VideoFrame]


class Conformer:
    """Hands out a frame's planes. Frames in the working format, which is nearly all of them, are not touched."""

    def __init__(self, picture: PictureFormat, name: str, notices: Notices, lossless: bool) -> None:
        self._picture = picture
        self._name = name
        self._notices = notices
        self._lossless = lossless
        self._chain: tuple[object, FilterChain] | None = None
        self._selector: tuple[object, FilterChain] | None = None

    def planes(self, frame: av.VideoFrame, seconds: Fraction | None) -> list[np.ndarray]:
        """A change of format is reported with `seconds`, where that is given."""
        picture = self._picture
        matrix, range_ = colour_coding(frame)
        layout = working_layout(frame.format.name)
        found = dataclasses.replace(
            picture, width=frame.width, height=frame.height, layout=layout, matrix=matrix, range=range_
        )
        if frame.format.name.startswith("yuvj") and picture.layout.family == "rgb":
            found = dataclasses.replace(found, chroma_location="center", matrix=BT601)  # As in every JPEG.
        changed = _coding(found) != _coding(picture)
        if changed and seconds is not None:
            self._report(found, seconds)
        if changed or frame.format.name != picture.layout.name:
            kind = (found, frame.format.name)
            if not self._chain or self._chain[0] != kind:
                self._chain = kind, FilterChain(frame, scaling(found, picture, picture.layout.name))
            (frame,) = self._chain[1].process(frame)
        return plane_views(frame, picture.layout)

    def top_first(self, frame: av.VideoFrame) -> bool | None:
        """None unless the frame is marked as interlaced. PyAV has no property for the order, but a filter sees it."""
        if not frame.interlaced_frame:
            return None
        kind = (frame.width, frame.height, frame.format.name)
        if not self._selector or self._selector[0] != kind:
            self._selector = kind, FilterChain(frame, [("select", "eq(interlace_type,TOPFIRST)")])
        return bool(list(self._selector[1].process(frame)))

    def _report(self, found: PictureFormat, seconds: Fraction) -> None:
        check_size(found.width, found.height, f"{self._name} at {clock_time(seconds)}")
        change = f"{self._name} changes from {_coding(self._picture)} to {_coding(found)} at {clock_time(seconds)}"
        if self._lossless:
            raise InputError(f"{change}, which one lossless stream cannot hold; take each part with --start and --end")
        self._notices.add(f"{change}; such frames were converted to match the first", topic="format change")


def _coding(picture: PictureFormat) -> str:
    matrix = picture.likely_matrix if picture.layout.family == "yuv" else 0
    names = {0: "", 1: " BT.709", 5: " BT.601", 6: " BT.601", 9: " BT.2020"}
    colour = names.get(matrix, f" matrix {matrix}") + (" full range" if picture.full_range else "")
    return f"{picture.width}x{picture.height} {picture.layout.name}{colour}"

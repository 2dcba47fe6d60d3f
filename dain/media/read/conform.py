"""Brings decoded frames into the job's working format: progressive, planar and of one size."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np

from dain.errors import InputError
from dain.media.picture import BT601, PictureFormat
from dain.media.planes import FilterChain, colour_coding, plane_views, scaling, working_layout
from dain.notices import Notices, clock_time
from dain.options import check_size

Decoded = tuple[Fraction, av.VideoFrame]

_SMALLEST_INTERLACED = 8


def _shape(frame: av.VideoFrame) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name


def deinterlace(frames: Iterable[Decoded], notices: Notices) -> Iterator[Decoded]:
    """One progressive frame for each frame. The filter starts at the first interlaced one, and passes the others."""
    chain: FilterChain | None = None
    times: collections.deque[Fraction | None] = collections.deque()
    previous: av.VideoFrame | None = None

    def feed(frame: av.VideoFrame | None) -> Iterator[Decoded]:
        for result in chain.process(frame) if chain else ():
            if (time := times.popleft()) is not None:
                yield time, result

    for index, (time, frame) in enumerate(frames):
        if previous and _shape(frame) != _shape(previous):
            yield from feed(None)
            chain, previous = None, None
        if not chain and frame.interlaced_frame and min(frame.width, frame.height) >= _SMALLEST_INTERLACED:
            notices.add("the video is interlaced, so it was deinterlaced first (bwdif)")
            chain = FilterChain(frame, [("bwdif", "mode=send_frame:deint=interlaced")])
            if previous:  # As context only, so that the result does not depend on where decoding began.
                times.append(None)
                yield from feed(previous)
        previous, frame.pts = frame, index
        if chain:
            times.append(time)
            yield from feed(frame)
        else:
            yield time, frame
    yield from feed(None)


class Conformer:
    """Hands out a frame's planes. Frames in the working format, which is nearly all of them, are not touched."""

    def __init__(self, picture: PictureFormat, name: str, notices: Notices, lossless: bool) -> None:
        self._picture = picture
        self._name = name
        self._notices = notices
        self._lossless = lossless
        self._chain: tuple[object, FilterChain] | None = None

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

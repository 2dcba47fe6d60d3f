"""A whole picture from each field of a frame, by FFmpeg's bwdif."""

import dataclasses
import itertools
from collections.abc import Sequence

import av
import numpy as np

from .picture import PictureFormat
from .planes import FilterChain, new_frame, plane_views

Picture = list[np.ndarray]

_WORD_PEAK = 65535


class Deinterlacer:
    """The result depends only on a frame and its two neighbours. It is fastest when frames come in order."""

    def __init__(self, picture: PictureFormat) -> None:
        self._is_float = picture.layout.depth == 32  # The filter takes whole numbers only.
        layout = dataclasses.replace(picture.layout, depth=min(picture.layout.depth, 16))
        self._picture = dataclasses.replace(picture, layout=layout)
        self._chain: FilterChain | None = None
        self._waiting: tuple[Picture | None, bool] = (None, True)  # The chain's last frame, and its order of fields.
        self._ticks = itertools.count()

    def fields(self, before: Picture | None, frame: Picture, after: Picture | None, top_first: bool) -> list[Picture]:
        """The first field's picture, then the second's."""
        if self._chain is None or self._waiting[0] is not frame or self._waiting[1] != top_first:
            start = [self._frame(planes) for planes in (before, frame) if planes]
            bwdif = ("bwdif", f"mode=send_field:deint=all:parity={'tff' if top_first else 'bff'}")
            self._chain = FilterChain(start[0], [bwdif, ("format", self._picture.layout.name)])
            for context in start:
                list(self._chain.process(context))
        self._waiting = (after, top_first)
        return [self._planes(made) for made in self._chain.process(self._frame(after) if after else None)]

    def _frame(self, planes: Sequence[np.ndarray]) -> av.VideoFrame:
        if self._is_float:
            planes = [(plane.clip(0, 1) * _WORD_PEAK).round().astype(np.uint16) for plane in planes]
        frame = new_frame(self._picture, planes)
        frame.pts = next(self._ticks)
        return frame

    def _planes(self, frame: av.VideoFrame) -> Picture:
        planes = plane_views(frame, self._picture.layout)
        return [plane / np.float32(_WORD_PEAK) for plane in planes] if self._is_float else planes

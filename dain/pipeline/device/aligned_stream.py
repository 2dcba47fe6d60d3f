"""Interpolates between hand-held photos, whose camera moves and turns further than a network can follow.

Both photos are laid on one canvas, so that the network sees only what moved in the scene. Each frame is then a view of
the network's result, from a camera on its way between the two.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dain.analysis.camera_path import CameraPath, corners_of, find_camera_path, transform
from dain.models import FrameStream

_MIN_TRAVEL = 0.05  # Of the longer side. The network follows less by itself, and then nothing is resampled.
_MAX_CANVAS = 3  # In photos' areas. Beyond that, they hardly overlap.
_TONE_POINTS, _TONE_STEP = np.linspace(0, 1, 33), 61


class AlignedStream(FrameStream):
    """`open_stream` opens one of the model's own streams, each of which takes frames of one size."""

    def __init__(self, open_stream: Callable[[], FrameStream]) -> None:
        self._open_stream = open_stream
        self._photos: list[Tensor] = []
        self._stream: FrameStream | None = None
        self._canvas: _Canvas | None = None

    def push(self, frame: Tensor) -> None:
        self._photos, self._stream = [*self._photos[-1:], frame.clone()], None

    def render(self, t: float) -> Tensor:
        self._stream = self._stream or self._start_pair()
        rendered = self._stream.render(t)
        return self._canvas.view(rendered, t) if self._canvas else rendered

    def _start_pair(self) -> FrameStream:
        first, second = map(_as_planes, self._photos)
        path = find_camera_path(first[:3].mean(axis=0), second[:3].mean(axis=0))
        canvas = _Canvas(path) if path and path.travel > _MIN_TRAVEL else None
        self._canvas = canvas if canvas and math.prod(canvas.size) <= _MAX_CANVAS * first[0].size else None
        stream = self._open_stream()
        for planes in self._canvas.lay_out(first, second) if self._canvas else (first, second):
            stream.push(_as_frame(planes, self._photos[0]))
        return stream


class _Canvas:
    """The view from halfway, widened to hold every view on the way."""

    def __init__(self, path: CameraPath) -> None:
        self._path = path
        halfway, corners = path.plain_view(0.5), corners_of(path.size)
        seen = np.vstack([transform(halfway @ np.linalg.inv(path.view(t)), corners) for t in np.linspace(0, 1, 17)])
        (left, top), (right, bottom) = np.floor(seen.min(axis=0)), np.ceil(seen.max(axis=0))
        self.size = int(right - left) + 1, int(bottom - top) + 1
        self._from_first = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ halfway

    def lay_out(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each photo on the canvas. What only the other one saw is taken from that, in this one's exposure."""
        placings = self._from_first, self._from_first @ np.linalg.inv(self._path.homography)
        whole = np.ones(first.shape[1:], np.uint8)
        in_first, in_second = (
            cv2.warpPerspective(whole, placing, self.size, flags=cv2.INTER_NEAREST) > 0 for placing in placings
        )
        first, second = _warp(first, placings[0], self.size), _warp(second, placings[1], self.size)
        shared = np.flatnonzero(in_first & in_second)[::_TONE_STEP]
        for one, other in zip(first, second, strict=True) if len(shared) else ():
            tones, other_tones = (np.quantile(plane.ravel()[shared], _TONE_POINTS) for plane in (one, other))
            # Where neither photo reaches, which no view shows, both get the same, so that nothing seems to move.
            one[~in_first & in_second] = np.interp(other[~in_first & in_second], other_tones, tones)
            other[~in_second] = np.interp(one[~in_second], tones, other_tones)
        return first, second

    def view(self, frame: Tensor, t: float) -> Tensor:
        homography, size = self._path.view(t) @ np.linalg.inv(self._from_first), self._path.size
        if frame.is_cuda:
            return _warp_on_device(frame, homography, size)
        return _as_frame(_warp(_as_planes(frame), homography, size), frame)


def _warp(planes: np.ndarray, homography: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    warped = np.empty((len(planes), size[1], size[0]), np.float32)
    for plane, target in zip(planes, warped, strict=True):
        cv2.warpPerspective(plane, homography, size, target, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return warped


def _warp_on_device(frame: Tensor, homography: np.ndarray, size: tuple[int, int]) -> Tensor:
    """What `_warp` gives, with no way through the host. On a CPU, OpenCV is the quicker."""
    height, width = frame.shape[-2:]
    to_grid = np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]])
    across, down = (torch.arange(side, dtype=torch.float32, device=frame.device) for side in size)
    x, y, w = (a * across + (b * down + c)[:, None] for a, b, c in (to_grid @ np.linalg.inv(homography)).tolist())
    return F.grid_sample(frame.float(), torch.stack([x / w, y / w], dim=-1)[None], "bicubic", "border", False)


def _as_planes(frame: Tensor) -> np.ndarray:
    return frame[0].float().contiguous().cpu().numpy()


def _as_frame(planes: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(planes)[None].to(like.device)

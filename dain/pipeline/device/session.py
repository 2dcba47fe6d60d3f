"""All that one device holds for one job: buffers, colour tables and the model's stream."""

import itertools
import math
from typing import Any, NamedTuple, SupportsFloat

import torch
from torch import Tensor

from dain.errors import DainError
from dain.media.picture import PictureFormat
from dain.models import Interpolator
from dain.pipeline.colour.exposure import Exposure
from dain.pipeline.colour.linear import LinearExposure, colours_of
from dain.pipeline.copies import Copy, open_copier, pack
from dain.pipeline.footage import Planes
from dain.pipeline.steps import Moment
from dain.pipeline.tensors import SAMPLE_TYPES, TensorPlanes
from dain.timing.spans import Window

from .model_settings import ModelSettings

_FLOAT_BYTES = 4


class NotFiniteError(DainError):
    """A frame holds NaN or infinity. Its session would say so of later frames too, and must be dropped."""


def _check_finite(fault: SupportsFloat) -> None:
    if not math.isfinite(fault):
        raise NotFiniteError("the model made a frame with values that are not finite; its weights may be damaged")


class _OutputBuffer(NamedTuple):
    """Device memory for one output frame, followed by a float that shows whether any of its values is not finite."""

    whole: Tensor
    packed: Tensor
    fault: Tensor

    @classmethod
    def new(cls, size: int, device: torch.device) -> "_OutputBuffer":
        whole = torch.zeros((math.ceil(size / _FLOAT_BYTES) + 1) * _FLOAT_BYTES, dtype=torch.uint8, device=device)
        return cls(whole, whole[:size], whole.view(torch.float32)[-1])


class RenderSession:
    """The buffers and the model's stream for one job on one device. Dropping the session frees their memory.

    Up to `lookahead` frames may be started before the first is finished. The model must be on `device` already. With
    `tensors`, the pictures are TensorPlanes, and the results stay on `device`.
    """

    def __init__(
        self,
        model: Interpolator,
        settings: ModelSettings,
        picture: PictureFormat,
        device: torch.device,
        lookahead: int,
        tensors: bool,
    ) -> None:
        self._colours = colours_of(picture, device)
        self._picture = picture
        self._rgb = torch.empty(self._colours.rgb_shape, dtype=torch.float32, device=device)
        self._copier, self._tensors = open_copier(device), tensors
        self._buffers = itertools.cycle(
            [_OutputBuffer.new(self._colours.packed_bytes, device) for _ in range(lookahead + 1)]
        )
        self._stream = settings.open_stream(model)
        self._stream.lend(self._rgb)
        self._pushed: list[Planes] = []

    @torch.no_grad()
    def start(self, moments: tuple[Moment, ...]) -> Copy:
        """Queues the work for one output frame."""
        with self._copier.computing(follows_caller=self._tensors or not self._pushed):
            rgb = self._render(moments[0]) if len(moments) == 1 else self._expose(moments)
            rgb = rgb if rgb is self._rgb else rgb.float().contiguous()
            buffer = next(self._buffers)
            self._colours.to_planes(rgb, buffer.packed, buffer.fault)
            return (self._copier.hand_over if self._tensors else self._copier.download)(buffer.whole)

    def finish(self, started: Copy) -> Any:
        """The frame's planes, which are the caller's to keep: arrays on the host, or a (C,H,W) tensor on the device."""
        started.wait()
        whole, picture = started.tensor, self._picture
        if not self._tensors:
            on_host = whole.numpy()
            _check_finite(on_host.view("f4")[-1])
            return self._colours.planes(on_host)
        _check_finite(whole.view(torch.float32)[-1])
        packed = whole[: self._colours.packed_bytes]
        return packed.view(SAMPLE_TYPES[picture.layout.dtype.itemsize]).view(-1, picture.height, picture.width)

    @torch.inference_mode()
    def _expose(self, moments: tuple[Moment, ...]) -> Tensor:
        exposure = LinearExposure() if self._picture.is_linear else Exposure(self._picture.transfer)
        for moment in moments:
            exposure.add(self._render(moment).float(), moment.weight)
        return exposure.picture()

    def _render(self, moment: Moment) -> Tensor:
        window = moment.window
        if moment.t == 0:
            return self._upload(window.first.picture)
        self._push_window(window)
        if not (window.before or window.after):
            return self._stream.render(moment.t)
        before = float(-window.t(window.before.time)) if window.before else None
        after = float(window.t(window.after.time) - 1) if window.after else None
        return self._stream.render_curved(moment.t, before, after)

    def _push_window(self, window: Window[Planes]) -> None:
        """Makes the window's pictures the last ones pushed, with as few pushes as it takes."""
        pictures = window.pictures
        if self._pushed != pictures:
            overlaps = (count for count in range(len(pictures), 0, -1) if self._pushed[-count:] == pictures[:count])
            for picture in pictures[next(overlaps, 0) :]:
                self._stream.push(self._upload(picture))
            self._pushed = pictures

    def _upload(self, picture: Planes) -> Tensor:
        if isinstance(picture, TensorPlanes):
            packed = picture.arrays.to(self._rgb.device).view(-1).view(torch.uint8)
        elif picture.pinned is not None:
            packed = self._copier.upload(picture.pinned)
        else:
            packed = self._copier.upload(pack(picture.arrays, self._picture.layout.dtype, self._rgb.is_cuda)[0])
        self._colours.to_rgb(packed, self._rgb)
        return self._rgb

"""Frame streams on the fused kernels."""

import contextlib
from collections.abc import Iterator

import torch
from dain.models.base import FrameStream, check_stream_frame, check_stream_time
from dain.models.graphs import Replayer
from dain.models.layers import upsample
from dain.models.network.fused.motion_stage import FusedMotion
from dain.models.network.fused.render_stage import FusedRendering
from dain.models.network.kernels import LIBRARY
from dain.models.network.layout import CELL
from dain.models.network.model import MotionInterpolator, Network, splat
from dain.models.network.overlays import hold
from torch import Tensor

_MOST_PIXELS = 16384**2  # The kernels count pixels in 32 bits.


def open_stream(model: MotionInterpolator) -> FrameStream:
    device = next(model.parameters()).device
    return FusedStream(model) if LIBRARY.is_native(device) else FrameStream(model)


@contextlib.contextmanager
def _plain_tensors() -> Iterator[None]:
    """Buffers outlive a call, so they must not depend on the caller's inference or autocast mode."""
    with torch.inference_mode(False), torch.no_grad(), contextlib.ExitStack() as stack:
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


class FusedStream(FrameStream):
    """Uses the weights as they are when the first frame arrives."""

    def __init__(self, model: MotionInterpolator) -> None:
        super().__init__(model)
        self._network = model
        self._device = next(model.parameters()).device
        self._pushed = 0
        self._estimated = False

    def _prepare(self, shape: torch.Size) -> None:
        if shape[2] * shape[3] > _MOST_PIXELS:
            raise ValueError(f"a frame of {shape[3]}x{shape[2]} has more pixels than the limit of 16384x16384")
        self._replayer = Replayer(self._device)
        self._fused = FusedMotion(self._network.motion, shape, self._replayer)
        self._rendering = None
        if isinstance(self._network, Network):
            self._rendering = FusedRendering(self._network.rendering, self._fused)
        self._shape = shape

    @_plain_tensors()
    def push(self, frame: Tensor) -> None:
        check_stream_frame(frame, self._shape, self._device)
        if self._shape is None:
            self._prepare(frame.shape)
        self._estimated = False
        self._fused.load(frame.contiguous(), self._pushed % 2)
        self._replayer.run(self._fused.encode, self._pushed % 2)
        self._pushed += 1

    @_plain_tensors()
    def render(self, t: float) -> Tensor:
        check_stream_time(t, self._pushed)
        newer = 1 - self._pushed % 2
        if not self._estimated:
            self._replayer.run(self._fused.estimate, newer)
            self._estimated = True
        if self._rendering is None:
            return self._splat(newer, t)
        self._rendering.time.fill_(t)
        self._replayer.run(self._rendering.render, newer)
        return self._rendering.result

    def _splat(self, newer: int, t: float) -> Tensor:
        fused = self._fused
        frames = fused.frames.permute(0, 3, 1, 2)[:, : fused.channels].contiguous().split(1)
        flow0, flow1 = upsample(CELL * fused.field[..., :2].permute(0, 3, 1, 2).contiguous(), CELL).split(1)
        pair = frames[1 - newer], frames[newer]
        result = hold(_unpacked(fused.overlays), splat(*pair, flow0, flow1, _unpacked(fused.frozen), t), *pair, t)
        return result[..., : fused.height, : fused.width].contiguous()


def _unpacked(mask: Tensor) -> Tensor:
    bits = torch.arange(8, dtype=torch.uint8, device=mask.device)
    return (mask[..., None] >> bits & 1).flatten(1).bool()[None, None]

"""The default network, in the sizes `fast` and `fine`, and its draft renderer `splat`."""

import itertools
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from dain.models.base import FrameStream, Interpolator, check_pair, check_stream_options
from dain.models.layers import upsample, weights_of
from dain.models.network.calls import drop_workspaces, fused_call
from dain.models.network.config import NetworkSize
from dain.models.network.kernels import LIBRARY, compile_ahead, has_amx, has_bfloat16_vectors
from dain.models.network.layout import CELL
from dain.models.network.light.plain import find_tone_curves
from dain.models.network.motion.background import background_flow
from dain.models.network.motion.plain import EncodedFrame, MotionStage, PairMotion, full_size_flow_and_depth
from dain.models.network.plain_stream import PlainStream
from dain.models.network.rendering.plain import RenderStage
from dain.models.network.splat.plain import draft
from dain.models.network.stillness.overlays import find_overlays, hold
from dain.models.network.stillness.plain import without_faint_changes
from dain.models.network.stream import FusableStages, NetworkStream
from dain.models.network.tracking.matching import Witness
from dain.models.network.tracking.plain import with_tracks
from dain.models.tracing import is_traced
from dain_ops.runtime.torch_internals import autograd_is_watching, is_transformed

# The kernels take one pair at a time, so a batch of smaller frames is quicker in the plain form.
_FEWEST_PIXELS_TO_FUSE = 128 * 128


class MotionInterpolator(Interpolator[EncodedFrame, PairMotion]):
    """The steps that do not depend on t."""

    def __init__(self, motion: MotionStage) -> None:
        super().__init__()
        self.motion = motion

    def encode(self, frame: Tensor) -> EncodedFrame:
        return self.motion.encode(frame)

    def estimate(self, first: EncodedFrame, second: EncodedFrame) -> PairMotion:
        return self.motion.estimate(first, second)

    def flow_and_depth(self, motion: PairMotion) -> tuple[Tensor, Tensor]:
        return full_size_flow_and_depth(motion)

    def forward(self, frame0: Tensor, frame1: Tensor, t: float | Tensor = 0.5) -> Tensor:
        if self._may_fuse(frame0, frame1, t) and "render" in (stages := self._fusable_stages()).names:
            check_pair(frame0, frame1, t)
            return fused_call(self, stages, frame0, frame1, t)
        return super().forward(frame0, frame1, t)

    def _encode_pair(self, frame0: Tensor, frame1: Tensor) -> list[EncodedFrame]:
        if not _is_stock(self, MotionInterpolator, "encode"):
            return super()._encode_pair(frame0, frame1)
        return self.encode(torch.cat([frame0, frame1])).halves()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Whoever moves a model off a device wants its memory there back."""
        device = next(self.parameters()).device
        super()._apply(fn, recurse)
        if next(self.parameters()).device != device:
            drop_workspaces(self)
        return self

    def _may_fuse(self, frame0: Tensor, frame1: Tensor, t: float | Tensor) -> bool:
        weight = next(self.parameters())
        if _is_being_traced(weight.device) or type(frame0) is not Tensor:
            return False
        if frame0.device != weight.device or frame1.device != weight.device:
            return False
        if weight.dtype != torch.float32 or frame0.shape[-2:].numel() < _FEWEST_PIXELS_TO_FUSE:
            return False
        tensors = [each for each in (frame0, frame1, t, *weights_of(self)) if isinstance(each, Tensor)]
        return not autograd_is_watching(tensors) and not is_transformed(tensors) and LIBRARY.is_native(weight.device)

    @property
    def precisions(self) -> tuple[str, ...]:
        device, stages = next(self.parameters()).device, self._fusable_stages()
        if device.type != "cpu" and ("render" in stages.names or (stages.names and LIBRARY.is_native(device))):
            return "float16", "float32"
        renders_fused = "render" in stages.names and stages.rendering is not None
        if (
            device.type == "cpu"
            and renders_fused
            and LIBRARY.is_native(device)
            and (has_amx() or has_bfloat16_vectors())
        ):
            return "bfloat16", "float32"
        return ("float32",)

    def compile_ahead(self, device: torch.device) -> None:
        if "render" in self._fusable_stages().names:
            compile_ahead(device, torch.float16)

    def stream(self, *, scale: float = 1.0, curves: bool = False, precision: str | None = None) -> FrameStream:
        check_stream_options(self, scale, curves, precision)
        dtype = getattr(torch, precision or self.precisions[0])
        stages, device = self._fusable_stages(), next(self.parameters()).device
        kind = PlainStream if "render" in stages.names and not LIBRARY.is_native(device) else NetworkStream
        return kind(self, stages, scale, curves, dtype)

    def _fusable_stages(self) -> FusableStages:
        """The kernels compute only the stock code. A stage that has other code runs plain, and so do those after it."""
        motion_is_stock = self.motion.is_as_built()
        unchanged = {
            stage: _is_stock(self, MotionInterpolator, stage) and motion_is_stock for stage in ("encode", "estimate")
        }
        return FusableStages(tuple(itertools.takewhile(unchanged.get, unchanged)), self.motion, None)


class Network(MotionInterpolator):
    """Correlation flow, depth-aware projection, refinement, adaptive warping and synthesis."""

    def __init__(self, size: NetworkSize) -> None:
        super().__init__(MotionStage(size))
        self.size = size
        self.rendering = RenderStage(size)

    @property
    def has_curves(self) -> bool:
        return self.size.curves

    @property
    def scales(self) -> tuple[float, ...]:
        return 1.0, 0.5, 0.25

    def render(self, motion: PairMotion, t: float | Tensor) -> Tensor:
        if motion.tone_curves is None:
            background = background_flow(motion.states) if motion.background is None else motion.background
            motion = motion._replace(tone_curves=find_tone_curves(motion.first.frame, motion.second.frame, background))
        times = _times(t, motion.first.frame)
        first, second, _, frozen = motion.at_full_size()
        frame = self.rendering(motion, times, may_skip=True).frame
        frame = without_faint_changes(frame, torch.lerp(first, second, times), frozen)
        return _finished(_tracked(frame, motion, times), motion, t)

    def _fusable_stages(self) -> FusableStages:
        earlier = super()._fusable_stages()
        if "estimate" in earlier.names and _is_stock(self, Network, "render") and self.rendering.is_as_built():
            return FusableStages((*earlier.names, "render"), self.motion, self.rendering)
        return earlier


class Splat(MotionInterpolator):
    """Splats both frames along the motion stage's flow. It is softer than Network, and meant for drafts."""

    def render(self, motion: PairMotion, t: float | Tensor) -> Tensor:
        frames0, frames1 = motion.first.frame, motion.second.frame
        flows0, flows1 = (CELL * upsample(motion.states[0][:, :2], CELL)).chunk(2)
        times = [t] * len(frames0) if isinstance(t, float) else _times(t, frames0).flatten().tolist()
        items = zip(
            *(batch.split(1) for batch in (frames0, frames1, flows0, flows1, motion.frozen)),
            times,
            strict=True,
        )
        return _finished(torch.cat([draft(*item) for item in items]), motion, t)

    def _fusable_stages(self) -> FusableStages:
        earlier = super()._fusable_stages()
        if "estimate" in earlier.names and _is_stock(self, Splat, "render"):
            return earlier._replace(names=(*earlier.names, "render"))
        return earlier


def _is_stock(model: Interpolator, owner: type, method: str) -> bool:
    return method not in vars(model) and getattr(type(model), method) is getattr(owner, method)


def _is_being_traced(device: torch.device) -> bool:
    """By anything that has to see each step as a torch operation."""
    return is_traced() or (device.type == "cuda" and torch.cuda.is_current_stream_capturing())


def _tracked(frame: Tensor, motion: PairMotion, t: Tensor) -> Tensor:
    witnesses = [
        Witness(other.blobs[side], other.background[1 - side], other.interval)
        if other and other.blobs is not None and other.background is not None
        else None
        for side, other in enumerate((motion.before, motion.after))
    ]
    if motion.blobs is None or not any(witnesses):
        return frame
    seen = torch.cat([motion.first.frame, motion.second.frame])
    frames = torch.cat(motion.originals[:2]) if motion.originals else seen
    return with_tracks(frame, frames, seen, motion.blobs, motion.states[0][:, :2], witnesses, t)


def _finished(result: Tensor, motion: PairMotion, t: float | Tensor) -> Tensor:
    """Training leaves this out, so that the network also learns to hold the overlays that the rule misses."""
    first, second, (height, width), _ = motion.at_full_size()
    overlays = motion.without_lookalikes(find_overlays(first, second)) if motion.overlays is None else motion.overlays
    return hold(overlays, result, first, second, _times(t, result))[..., :height, :width]


def _times(t: float | Tensor, frames: Tensor) -> Tensor:
    if isinstance(t, int | float):  # A copy from the host would wait for the device.
        return frames.new_full((len(frames), 1, 1, 1), t, dtype=torch.float32)
    times = torch.as_tensor(t, dtype=torch.float32, device=frames.device)
    return times.reshape(-1, 1, 1, 1).expand(len(frames), 1, 1, 1)

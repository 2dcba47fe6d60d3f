"""The default network, in the sizes `fast` and `fine`, and its draft renderer `splat`."""

import torch
from dain.models.base import FrameStream, Interpolator, check_stream_options
from dain.models.layers import upsample
from dain.models.network.config import NetworkSize
from dain.models.network.layout import CELL
from dain.models.network.motion import EncodedFrame, MotionStage, PairMotion, full_size_flow_and_depth
from dain.models.network.overlays import find_overlays, hold
from dain.models.network.rendering import RenderStage
from dain.models.network.stillness import certainly_still
from torch import Tensor

import dain_ops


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

    def stream(self, *, scale: float = 1.0, curves: bool = False) -> FrameStream:
        from dain.models.network.fused.stream import open_stream  # It builds on this module.

        check_stream_options(self, scale, curves)
        return open_stream(self)


class Network(MotionInterpolator):
    """Correlation flow, depth-aware projection, refinement, adaptive warping and synthesis."""

    def __init__(self, size: NetworkSize) -> None:
        super().__init__(MotionStage(size))
        self.size = size
        self.rendering = RenderStage(size)

    def render(self, motion: PairMotion, t: float | Tensor) -> Tensor:
        return _finished(self.rendering(motion, _times(t, motion.first.frame)).frame, motion, t)


class Splat(MotionInterpolator):
    """Splats both frames along the motion stage's flow. It is softer than Network, and meant for drafts."""

    def render(self, motion: PairMotion, t: float | Tensor) -> Tensor:
        frames0, frames1 = motion.first.frame, motion.second.frame
        flows0, flows1 = (CELL * upsample(motion.fields[0][:, :2], CELL)).chunk(2)
        times = [t] * len(frames0) if isinstance(t, float) else _times(t, frames0).flatten().tolist()
        items = zip(
            *(batch.split(1) for batch in (frames0, frames1, flows0, flows1, motion.stillness.frozen)),
            times,
            strict=True,
        )
        return _finished(torch.cat([splat(*item) for item in items]), motion, t)


def _finished(result: Tensor, motion: PairMotion, t: float | Tensor) -> Tensor:
    """Training leaves this out, so that the network also learns to hold the overlays that the rule misses."""
    (height, width), frames = motion.first.size, (motion.first.frame, motion.second.frame)
    return hold(find_overlays(*frames), result, *frames, _times(t, result))[..., :height, :width]


def splat(frame0: Tensor, frame1: Tensor, flow0: Tensor, flow1: Tensor, frozen: Tensor, t: float) -> Tensor:
    fade = torch.lerp(frame0, frame1, t)
    if t in (0, 1):
        return fade
    moved = dain_ops.adaptive_weight_interpolation(frame0, frame1, flow0, flow1, t=t, clamp=True)
    holes = (moved == 0).all(1, keepdim=True)
    velocity = (flow0 - flow1) / 2
    return torch.where(holes | certainly_still(frozen, -t * velocity, (1 - t) * velocity), fade, moved)


def _times(t: float | Tensor, frames: Tensor) -> Tensor:
    times = torch.as_tensor(t, dtype=torch.float32, device=frames.device)
    return times.reshape(-1, 1, 1, 1).expand(len(frames), 1, 1, 1)

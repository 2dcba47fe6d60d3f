"""What every model offers: encode a frame, estimate a pair's motion, render a time."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from dain.models.tracing import is_traced

Encoded = TypeVar("Encoded")
Motion = TypeVar("Motion")


class Interpolator(nn.Module, ABC, Generic[Encoded, Motion]):
    """Frames are float (B,3,H,W) RGB in 0..1, of any size. A fourth channel, alpha, moves with the picture.

    The three steps leave values outside 0..1 alone, because video holds colours beyond that range.
    """

    @property
    def has_curves(self) -> bool:
        """Whether its stream can bend paths to fit four frames."""
        return False

    @property
    def scales(self) -> tuple[float, ...]:
        """The shares of a frame's width and height at which its stream can look, largest first."""
        return (1.0,)

    @property
    def precisions(self) -> tuple[str, ...]:
        """The types in which its stream can convolve on its present device, fastest first. The last is float32."""
        return ("float32",)

    @abstractmethod
    def encode(self, frame: Tensor) -> Encoded:
        """The work that depends on one frame alone."""

    @abstractmethod
    def estimate(self, first: Encoded, second: Encoded) -> Motion:
        """The work that all times between two frames share."""

    @abstractmethod
    def render(self, motion: Motion, t: float | Tensor) -> Tensor:
        """The frame at time t in 0..1, which is a number or one per batch item."""

    @abstractmethod
    def flow_and_depth(self, motion: Motion) -> tuple[Tensor, Tensor]:
        """The first frame's flow to the second in pixels, (B,2,H,W), and its relative inverse depth, (B,1,H,W)."""

    def forward(self, frame0: Tensor, frame1: Tensor, t: float | Tensor = 0.5) -> Tensor:
        check_pair(frame0, frame1, t)
        motion = self.estimate(*self._encode_pair(frame0, frame1))
        return self.render(motion, t).clamp(0, 1).to(frame0.dtype)

    def _encode_pair(self, frame0: Tensor, frame1: Tensor) -> list[Encoded]:
        return [self.encode(frame0), self.encode(frame1)]

    def compile_ahead(self, device: torch.device) -> None:
        """Told that it will soon run on `device`, a model may start to compile kernels in other threads."""

    def stream(self, *, scale: float = 1.0, curves: bool = False, precision: str | None = None) -> "FrameStream":
        """The fastest way to run this model over consecutive frames of one size.

        `scale` is one of `scales`. `curves` keeps what `render_curved` needs, and takes a model that `has_curves`.
        `precision` is one of `precisions`, and the fastest unless given.
        """
        check_stream_options(self, scale, curves, precision)
        return FrameStream(self)


class FrameStream:
    """Inference over consecutive frames. Each frame is encoded once, and each pair's motion estimated once.

    Frames are float32 (1,C,H,W) on the model's device, and all work is queued on its current CUDA stream.
    """

    def __init__(self, model: Interpolator) -> None:
        self._model = model
        self._shape: torch.Size | None = None
        self._encoded: list[object] = []
        self._motion: object | None = None

    def lend(self, frame: Tensor) -> None:
        """Before the first push, offers a frame's memory for results. Frames may still be pushed from it."""

    @torch.inference_mode()
    def push(self, frame: Tensor) -> None:
        """Makes `frame` the second of the pair. The caller may reuse its memory afterwards."""
        check_stream_frame(frame, self._shape, frame.device)
        self._shape, self._motion = frame.shape, None
        self._encoded = [*self._encoded[-1:], self._model.encode(frame.clone())]

    @torch.inference_mode()
    def render(self, t: float) -> Tensor:
        """The frame at time t between the last two pushed. It is valid until the next call of either method."""
        check_stream_time(t, len(self._encoded))
        if self._motion is None:
            self._motion = self._model.estimate(*self._encoded)
        return self._model.render(self._motion, t)

    def render_curved(self, t: float, before: float | None, after: float | None) -> Tensor:
        """The frame at time t between a pair, on paths that also pass through the frames on either side of it.

        `before` and `after` are the times from the pair to those frames, as multiples of the pair's own length, or
        None for a frame that is not to be used. With `after`, the last frame pushed is the one after the pair.
        """
        raise ValueError("open the stream with curves=True")


def check_stream_options(model: Interpolator, scale: float, curves: bool, precision: str | None = None) -> None:
    if precision is not None and precision not in model.precisions:
        raise ValueError(f"precision must be one of {model.precisions} on this device, but is {precision!r}")
    if scale not in model.scales:
        raise ValueError(f"scale must be one of {model.scales} for this model, but is {scale}")
    if curves and not model.has_curves:
        raise ValueError("this model has no curved paths")


def check_stream_frame(frame: Tensor, earlier_shape: torch.Size | None, device: torch.device) -> None:
    if frame.ndim != 4 or len(frame) != 1 or frame.shape[1] not in (3, 4) or frame.numel() == 0:
        raise ValueError(f"frame must be (1,3,H,W) or (1,4,H,W) and not empty, but is {tuple(frame.shape)}")
    if earlier_shape is not None and frame.shape != earlier_shape:
        raise ValueError(f"frame is {tuple(frame.shape)}, but the earlier ones were {tuple(earlier_shape)}")
    if frame.dtype != torch.float32 or frame.device != device:
        raise ValueError(f"frame must be float32 on {device}, but is {frame.dtype} on {frame.device}")


def check_stream_time(t: float, frames_pushed: int) -> None:
    if frames_pushed < 2:
        raise ValueError("push two frames before rendering between them")
    if not 0 <= t <= 1:
        raise ValueError(f"t must be in 0..1, but is {t}")


def check_pair(frame0: Tensor, frame1: Tensor, t: float | Tensor) -> None:
    for name, frame in (("frame0", frame0), ("frame1", frame1)):
        if frame.ndim != 4 or frame.shape[1] not in (3, 4) or frame.numel() == 0:
            raise ValueError(f"{name} must be (B,3,H,W) or (B,4,H,W) and not empty, but is {tuple(frame.shape)}")
        if not frame.is_floating_point():
            raise TypeError(f"{name} must hold floats in 0..1, but is {frame.dtype}")
    if frame0.shape != frame1.shape:
        raise ValueError(f"frame0 is {tuple(frame0.shape)} but frame1 is {tuple(frame1.shape)}")
    if isinstance(t, int | float):
        is_valid = 0 <= t <= 1
    else:  # A program that torch records cannot look at values.
        times = torch.as_tensor(t)
        is_valid = times.numel() in (1, len(frame0)) and (is_traced() or bool(((times >= 0) & (times <= 1)).all()))
    if not is_valid:
        raise ValueError(f"t must be one time in 0..1, or one for each batch item, but is {t}")

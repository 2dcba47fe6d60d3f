"""The network over consecutive frames, with each stage fused where it can be."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.base import FrameStream, Interpolator, check_stream_frame, check_stream_time
from dain.models.graphs import Replayer
from dain.models.layers import pad_to_multiple
from dain.models.network import handover
from dain.models.network.common.frames import FrameRing
from dain.models.network.kernels import LIBRARY, stored_type
from dain.models.network.layout import CELL
from dain.models.network.motion.background import background_flow
from dain.models.network.motion.fused import FusedMotion
from dain.models.network.motion.plain import EncodedFrame, MotionStage, Neighbour, Originals, PairMotion
from dain.models.network.rendering.fused import FusedRendering
from dain.models.network.rendering.plain import RenderStage
from dain.models.network.splat.fused import FusedSplat
from dain.models.network.stillness.plain import find_frozen
from dain.models.network.tracking.blobs import find_blobs

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_PIXELS = 16384**2  # The kernels count pixels in 32 bits.
_FEWEST_PIXELS_TO_PACK = 3840 * 1600


def with_plain_tensors(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Buffers outlive a call, so they must not depend on the caller's inference or autocast mode."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        casting = [kind for kind in ("cpu", "cuda", "xpu", "mps") if torch.is_autocast_enabled(kind)]
        if not (casting or torch.is_grad_enabled() or torch.is_inference_mode_enabled()):
            return function(*arguments, **keywords)  # Setting the modes takes as long as replaying a graph.
        with torch.inference_mode(False), torch.no_grad(), contextlib.ExitStack() as stack:
            for device_type in casting:
                stack.enter_context(torch.autocast(device_type, enabled=False))
            return function(*arguments, **keywords)

    return call


def check_size(shape: torch.Size) -> None:
    if shape[2] * shape[3] > _MOST_PIXELS:
        raise ValueError(f"a frame of {shape[3]}x{shape[2]} has more pixels than the limit of 16384x16384")


class FusableStages(NamedTuple):
    names: tuple[str, ...]  # the first few of encode, estimate and render
    motion: MotionStage
    rendering: RenderStage | None  # None for `splat`

    def renderer(
        self, motion: FusedMotion, curves: bool, dtype: torch.dtype, result: Tensor
    ) -> FusedRendering | FusedSplat:
        if self.rendering is None:
            return FusedSplat(motion, result)
        return FusedRendering(self.rendering, motion, curves, dtype, result)


class NetworkStream(FrameStream):
    """`fused` names the stages that run on the kernels, which use the weights as they are at the first frame.

    The others call the model's own methods. Frames take turns in a ring of slots, and what is known of a pair lies in
    the slot of its second frame. A window's first frame is needed only for its motion, so three slots hold four frames.
    """

    def __init__(
        self, model: Interpolator, fusable: FusableStages, scale: float, curves: bool, dtype: torch.dtype
    ) -> None:
        super().__init__(model)
        self._device = next(model.parameters()).device
        self._stages, self._dtype = fusable, dtype
        self.fused = fusable.names if LIBRARY.is_native(self._device) else ()
        self._shrink, self._curves, self._slots = round(1 / scale), curves, 3 if curves else 2
        self._pushed = self._estimated = 0
        self._lent: Tensor | None = None
        # What plain stages made, by slot.
        self._frames: dict[int, Tensor | None] = {}  # at full size, where the network sees smaller copies
        self._encodings: dict[int, EncodedFrame] = {}
        self._motions: dict[int, PairMotion] = {}

    def lend(self, frame: Tensor) -> None:
        check_stream_frame(frame, self._shape, self._device)
        self._lent = frame.contiguous()

    def _prepare(self, shape: torch.Size) -> None:
        if self._lent is not None:
            check_stream_frame(self._lent, shape, self._device)
        check_size(shape)
        if self.fused:
            self._replayer = Replayer(self._device)
            is_large = shape[2:].numel() >= _FEWEST_PIXELS_TO_PACK
            packs = is_large and shape[1] == 3 and self._shrink > 1 and "render" in self.fused
            ring = FrameRing(shape, self._device, stored_type(self._dtype), self._slots, self._shrink, packs)
            self._fused_motion = FusedMotion(
                self._stages.motion, ring, self._replayer, self._dtype, tracks=self._curves, source=self._lent
            )
        if "render" in self.fused:
            result = ring.new_buffer(*shape) if self._lent is None else self._lent
            self._renderer = self._stages.renderer(self._fused_motion, self._curves, self._dtype, result)
        self._shape = shape

    @with_plain_tensors
    def push(self, frame: Tensor) -> None:
        check_stream_frame(frame, self._shape, self._device)
        if self._shape is None:
            self._prepare(frame.shape)
        slot = self._pushed % self._slots
        if self.fused:
            self._motions.pop(slot, None)
        # A later window may need this motion when the frames themselves are gone.
        estimates_now = self._curves and self._pushed > 0
        if "encode" in self.fused:
            if self._lent is None:
                self._fused_motion.ring.load(frame.contiguous(), slot)
            elif frame is not self._lent:
                self._lent.copy_(frame)
            if estimates_now and "estimate" in self.fused:
                self._replayer.run(self._fused_motion.encode_and_estimate, slot)
                self._estimated = self._pushed + 1
            else:
                self._replayer.run(self._fused_motion.encode, slot)
        else:
            self._encode_plain(frame, slot)
        self._pushed += 1
        if estimates_now:
            self._estimate()

    def render(self, t: float) -> Tensor:
        check_stream_time(t, self._pushed)
        return self._render(t, None, None)

    def render_curved(self, t: float, before: float | None, after: float | None) -> Tensor:
        if not self._curves:
            return super().render_curved(t, before, after)
        check_stream_time(t, self._pushed)
        intervals = [interval for interval in (before, after) if interval is not None]
        if not all(0 < interval < math.inf for interval in intervals):
            raise ValueError(f"before and after must be above 0 or None, but are {before} and {after}")
        if self._pushed < 2 + len(intervals):
            raise ValueError(f"this window has {2 + len(intervals)} frames, but only {self._pushed} were pushed")
        return self._render(t, before, after)

    @with_plain_tensors
    def _render(self, t: float, before: float | None, after: float | None) -> Tensor:
        self._estimate()
        slot = (self._pushed - (1 if after is None else 2)) % self._slots
        if "render" in self.fused:
            return self._renderer.render(slot, t, before, after)
        return self._render_plain(slot, t, before, after)

    def _estimate(self) -> None:
        """The motion between the last two frames, unless it is known."""
        if self._estimated == self._pushed:
            return
        slot = (self._pushed - 1) % self._slots
        if "estimate" in self.fused:
            self._replayer.run(self._fused_motion.estimate, slot)
        else:
            self._estimate_plain(slot)
        self._estimated = self._pushed

    def _encode_plain(self, frame: Tensor, slot: int) -> None:
        self._frames[slot], self._encodings[slot] = self._encoded_frame(frame.clone())

    def _estimate_plain(self, slot: int) -> None:
        self._motions[slot] = self._pair_motion(slot)

    def _render_plain(self, slot: int, t: float, before: float | None, after: float | None) -> Tensor:
        return self._model.render(self._window(slot, before, after), t).contiguous()

    def _encoded_frame(self, frame: Tensor) -> tuple[Tensor | None, EncodedFrame]:
        if self._shrink == 1:
            return None, self._model.encode(frame)
        padded = pad_to_multiple(frame, CELL * self._shrink)
        return padded, self._model.encode(F.avg_pool2d(padded, self._shrink))

    def _pair_motion(self, slot: int) -> PairMotion:
        motion = self._model.estimate(self._encoding((slot - 1) % self._slots), self._encoding(slot))
        if self._curves:
            background = background_flow(motion.states)
            pair = motion.first, motion.second
            blobs = find_blobs([each.frame for each in pair], [each.thumbnails[0] for each in pair], background)
            motion = motion._replace(background=background, blobs=blobs)
        return self._with_originals(motion, slot)

    def _window(self, slot: int, before: float | Tensor | None, after: float | Tensor | None) -> PairMotion:
        return self._plain_motion(slot)._replace(
            before=None if before is None else self._neighbour((slot - 1) % self._slots, before),
            after=None if after is None else self._neighbour((slot + 1) % self._slots, after),
        )

    def _whole_frame(self, slot: int) -> Tensor:
        if self.fused:
            return handover.padded_frame(self._fused_motion, slot)
        frame = self._frames[slot]
        return self._encodings[slot].frame if frame is None else frame

    def _encoding(self, slot: int) -> EncodedFrame:
        return handover.encoded_frame(self._fused_motion, slot) if self.fused else self._encodings[slot]

    def _neighbour(self, slot: int, interval: float | Tensor) -> Neighbour:
        if "estimate" in self.fused:
            return handover.neighbour(self._fused_motion, slot, interval)
        motion = self._motions[slot]
        return Neighbour(motion.states[0], interval, motion.background, motion.blobs)

    def _plain_motion(self, slot: int) -> PairMotion:
        if slot not in self._motions:
            self._motions[slot] = self._with_originals(handover.pair_motion(self._fused_motion, slot), slot)
        return self._motions[slot]

    def _with_originals(self, motion: PairMotion, slot: int) -> PairMotion:
        if self._shrink == 1:
            return motion
        assert self._shape is not None
        first, second = self._whole_frame((slot - 1) % self._slots), self._whole_frame(slot)
        size = self._shape[2], self._shape[3]
        return motion._replace(originals=Originals(first, second, size, find_frozen(first, second)))

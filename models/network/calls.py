"""`model(a, b, t)` on the kernels, with the buffers and graphs that earlier calls left."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dain.models.graphs import Replayer
from dain.models.layers import weights_of
from dain.models.network.common.frames import FrameRing
from dain.models.network.kernels import uses_tensor_cores
from dain.models.network.motion.fused import FusedMotion
from dain.models.network.stream import FusableStages, check_size, with_plain_tensors

# What one model keeps between calls. A pixel takes up to 600 bytes.
MOST_KEPT_WORKSPACES, MOST_KEPT_PIXELS = 4, 4096 * 2304


class _Purpose(NamedTuple):
    shape: torch.Size  # of one frame
    device: torch.device
    cuda_stream: int | None  # Work on one stream runs in order, so a call need not wait for the last one's.
    skips: bool

    @property
    def pixels(self) -> int:
        return self.shape[2:].numel()


class _Workspace:
    """The fused stages for one frame size, with their own copy of the weights."""

    def __init__(self, stages: FusableStages, weights: Tensor, purpose: _Purpose) -> None:
        self.weights, self.purpose = weights, purpose
        shape, device = purpose.shape, purpose.device
        check_size(shape)
        dtype = torch.float16 if uses_tensor_cores(device, torch.float16) else torch.float32
        self.replayer = Replayer(device)
        self._motion = FusedMotion(
            stages.motion, FrameRing(shape, device, dtype, 2, 1, packs=False), self.replayer, dtype
        )
        self._renderer = stages.renderer(self._motion, False, dtype, self._motion.ring.new_buffer(*shape))

    def between(self, first: Tensor, second: Tensor, t: float) -> Tensor:
        for slot, (frame, step) in enumerate(
            [(first, self._motion.encode), (second, self._motion.encode_and_estimate)]
        ):
            self._motion.ring.load(frame.float().contiguous(), slot)
            self.replayer.run(step, slot)
        return self._renderer.render(1, t, None, None)


class _Pool:
    """One model's idle workspaces, the last used at the end. A call has its workspace to itself."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Workspace] = []
        self._open_calls, self._is_shared = 0, False

    @contextlib.contextmanager
    def borrow(self, stages: FusableStages, weights: Tensor, purpose: _Purpose) -> Iterator[_Workspace]:
        with self._lock:
            self._open_calls += 1
            self._is_shared |= self._open_calls > 1
        try:
            workspace = self._take(weights, purpose) or _Workspace(stages, weights, purpose)
            # A capture and another thread's torch.rand or torch.cuda.synchronize would make each other fail.
            workspace.replayer.captures = not self._is_shared
            yield workspace
            self._keep(workspace)
        finally:
            with self._lock:
                self._open_calls -= 1

    def _take(self, weights: Tensor, purpose: _Purpose) -> _Workspace | None:
        with self._lock:
            workspace = next((each for each in reversed(self._idle) if each.purpose == purpose), None)
            if workspace is None:
                self._make_room(purpose.pixels)
                return None
            self._idle.remove(workspace)
        # Only the values tell: a change through `.data` leaves no other trace.
        return workspace if torch.equal(workspace.weights, weights) else None

    def _keep(self, workspace: _Workspace) -> None:
        with self._lock:
            if workspace.purpose.pixels <= MOST_KEPT_PIXELS:
                self._make_room(workspace.purpose.pixels)
                self._idle.append(workspace)

    def _make_room(self, pixels: int) -> None:
        while self._idle and (
            len(self._idle) >= MOST_KEPT_WORKSPACES
            or pixels + sum(each.purpose.pixels for each in self._idle) > MOST_KEPT_PIXELS
        ):
            del self._idle[0]


# They lie outside the models, so that a copy or a pickle of one takes none along.
_pools: weakref.WeakKeyDictionary[nn.Module, _Pool] = weakref.WeakKeyDictionary()


def drop_workspaces(model: nn.Module) -> None:
    _pools.pop(model, None)


@with_plain_tensors
def fused_call(model: nn.Module, stages: FusableStages, first: Tensor, second: Tensor, t: float | Tensor) -> Tensor:
    times = torch.as_tensor(t, dtype=torch.float32).flatten().expand(len(first)).tolist()
    cuda_stream = torch.cuda.current_stream(first.device).cuda_stream if first.is_cuda else None
    purpose = _Purpose(first[:1].shape, first.device, cuda_stream, bool(stages.rendering and stages.rendering.skipping))
    weights = torch.cat([each.flatten() for each in weights_of(model)])
    result = torch.empty_like(first, memory_format=torch.contiguous_format)
    with _pools.setdefault(model, _Pool()).borrow(stages, weights, purpose) as workspace:
        for index, time in enumerate(times):
            result[index] = workspace.between(first[index, None], second[index, None], time)[0]
    return result.clamp_(0, 1)

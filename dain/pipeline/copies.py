"""Moves packed frames between host and device. On CUDA the copies run beside the network, on streams of their own."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dain.pipeline.kernels import LIBRARY, MOST_PLANES, has_host_kernels, run_on_host

_COPY_PLANES = LIBRARY.kernel("copies.cpp", "copy_planes")


def copy_planes(targets: Sequence[np.ndarray], sources: Sequence[np.ndarray]) -> None:
    pairs, fields = list(zip(targets, sources, strict=True)), []
    if has_host_kernels() and all(_have_same_rows(*pair) for pair in pairs):
        for target, source in pairs:
            fields += [target.ctypes.data, source.ctypes.data, target.strides[0], source.strides[0]]
            fields += [target.shape[1] * target.itemsize, len(target)]
        run_on_host(_COPY_PLANES, *fields, *[0] * 6 * (MOST_PLANES - len(pairs)))
        return
    for target, source in pairs:
        np.copyto(target, source)


def _have_same_rows(target: np.ndarray, source: np.ndarray) -> bool:
    is_alike = target.shape == source.shape and target.dtype == source.dtype
    return is_alike and target.strides[1] == source.strides[1] == target.itemsize


class PackedPlanes(list[np.ndarray]):
    """Views of the planes that lie one after the other at the start of some bytes."""

    def __init__(self, memory: np.ndarray, shapes: Sequence[tuple[int, ...]], dtype: np.dtype) -> None:
        offset = 0
        for shape in shapes:
            self.append(np.ndarray(shape, dtype, memory, offset))
            offset += self[-1].nbytes
        self.packed = memory[:offset]


def pack(planes: Sequence[np.ndarray], dtype: np.dtype, pinned: bool) -> tuple[Tensor, PackedPlanes]:
    """A copy as flat bytes, and its planes. torch reuses pinned memory, but not before a GPU has read it."""
    size = sum(plane.size for plane in planes) * dtype.itemsize
    packed = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pinned)
    copies = PackedPlanes(packed.numpy(), [plane.shape for plane in planes], dtype)
    copy_planes(copies, planes)
    return packed, copies


class Copy(NamedTuple):
    tensor: Tensor
    wait: Callable[[], None] = lambda: None  # Blocks until the copy is complete. The original may then be overwritten.


class Copier:
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def computing(self, follows_caller: bool) -> contextlib.AbstractContextManager[object]:
        """Work on the device, and the copies that go with it, must be queued in this block.

        The device must be the current one. With `follows_caller`, that work waits for all that the caller has queued.
        """
        return contextlib.nullcontext()

    def upload(self, packed: Tensor) -> Tensor:
        """Copies it to the device, in time for the work that is queued next."""
        return packed.to(self._device)

    def download(self, packed: Tensor) -> Copy:
        """Starts a copy to the host, which runs after the work that is queued so far."""
        return Copy(packed.to("cpu", copy=True))

    def hand_over(self, packed: Tensor) -> Copy:
        """Like `download`, but the copy stays on the device."""
        return Copy(packed.clone())


@functools.cache
def _cuda_streams(device: torch.device) -> list[torch.cuda.Stream]:
    """The same three for every job, because torch keeps freed memory for the stream that had it."""
    # torch has a small pool of streams for each priority. The network's graphs are captured at the other priority,
    # so these cannot be the same streams.
    return [torch.cuda.Stream(device, priority=0) for _ in range(3)]


class _CudaCopier(Copier):
    """The network has a stream of its own too. So reading a value on the caller's does not wait for all its frames.

    It sets streams directly, since torch's own blocks for that take longer than a launch. `computing` sets them back.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._compute, self._up, self._down = _cuda_streams(device)
        self._mark = torch.cuda.Event()

    @contextlib.contextmanager
    def computing(self, follows_caller: bool) -> Iterator[None]:
        callers = torch.cuda.current_stream(self._device.index)
        try:
            if follows_caller:
                self._switch(callers, self._compute)
            else:
                torch.cuda.set_stream(self._compute)
            yield
        finally:
            torch.cuda.set_stream(callers)

    def upload(self, packed: Tensor) -> Tensor:
        torch.cuda.set_stream(self._up)
        copy = packed.to(self._device, non_blocking=True)
        self._switch(self._up, self._compute)
        copy.record_stream(self._compute)
        return copy

    def download(self, packed: Tensor) -> Copy:
        self._switch(self._compute, self._down)
        copy = packed.to("cpu", non_blocking=True)  # That puts it in pinned memory.
        torch.cuda.set_stream(self._compute)
        return Copy(copy, _waiter(self._down))

    def hand_over(self, packed: Tensor) -> Copy:
        copy, computed = packed.clone(), _waiter(self._compute)

        def wait() -> None:
            computed()
            copy.record_stream(torch.cuda.current_stream(self._device.index))

        return Copy(copy, wait)

    def _switch(self, earlier: torch.cuda.Stream, later: torch.cuda.Stream) -> None:
        """Further work goes to `later`, and follows all that is queued on `earlier`."""
        self._mark.record(earlier)
        self._mark.wait(later)
        torch.cuda.set_stream(later)


def _waiter(stream: torch.cuda.Stream) -> Callable[[], None]:
    reached = torch.cuda.Event(blocking=True)  # Sleeping, not spinning, leaves the core to the encoder.
    reached.record(stream)
    return reached.synchronize


def open_copier(device: torch.device) -> Copier:
    return _CudaCopier(device) if device.type == "cuda" else Copier(device)

"""Replays steps as CUDA graphs, and runs independent parts of a step side by side."""

import contextlib
import enum
import os
import threading
from collections.abc import Callable, Iterator

import torch

from dain_ops.runtime.gpu import is_nvidia

Join = Callable[[], None]  # Makes later work wait for a branch.

# torch allows one capture at a time in a process.
_capturing = threading.Lock()


class Urgency(enum.IntEnum):
    """As the priority of a CUDA stream. torch deals those from a small pool for each, and frames are copied at 0."""

    HIGHEST = -3
    MIDDLE = -2
    LOWEST = -1


def no_wait() -> None:
    """The Join of work that is done already."""


def can_capture(device: torch.device) -> bool:
    """A capture needs torch's own caching allocator.

    People turn it off to check memory accesses, and ComfyUI swaps it for cudaMallocAsync. That one counts every
    thread's allocations as part of a capture, so the threads that copy frames would break it.
    """
    if not is_nvidia(device) or os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") == "1":
        return False
    return torch.cuda.get_allocator_backend() == "native"


class Replayer:
    """Where graphs cannot be captured, it simply runs what it is given. With `captures` off it makes no new graph."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._can_capture, self.captures = device, can_capture(device), True
        self._warm: set[str] = set()
        self._graphs: dict[tuple[str, int], torch.cuda.CUDAGraph] = {}
        self._side_streams: dict[tuple[int, Urgency], torch.cuda.Stream] = {}
        self._open_branches: list[torch.cuda.Stream] = []
        if device.type == "cuda":
            # The graphs can share their memory: none runs beside another, and none leaves a result in it.
            self._pool = torch.cuda.graph_pool_handle()
            self._capture_stream = torch.cuda.Stream(device, Urgency.HIGHEST)

    def run(self, step: Callable[[int], object], slot: int) -> None:
        """A step first runs as it is, which loads its kernels. Later calls replay one graph for each slot."""
        if self._device.type != "cuda":
            step(slot)
            return
        if graph := self._graphs.get(key := (step.__name__, slot)):
            graph.replay()
            return
        with torch.cuda.device(self._device):
            if step.__name__ in self._warm and self._can_capture and self.captures:
                self._graphs[key] = self._capture(step, slot)
                self._graphs[key].replay()
            else:
                self._run_joined(step, slot)
                self._warm.add(step.__name__)

    @contextlib.contextmanager
    def branch(self, urgency: Urgency = Urgency.HIGHEST) -> Iterator[Join]:
        """What runs inside follows all earlier work of the step, and overlaps all later work until it is joined."""
        if self._device.type != "cuda" or not torch.cuda.is_current_stream_capturing():
            yield no_wait
            return
        key = len(self._open_branches), urgency
        if key not in self._side_streams:
            self._side_streams[key] = torch.cuda.Stream(self._device, urgency)
        stream = self._side_streams[key]
        stream.wait_stream(torch.cuda.current_stream())
        self._open_branches.append(stream)
        with torch.cuda.stream(stream):
            yield lambda: torch.cuda.current_stream().wait_stream(stream)

    def _run_joined(self, step: Callable[[int], object], slot: int) -> None:
        try:
            step(slot)
        finally:
            for stream in self._open_branches:
                torch.cuda.current_stream().wait_stream(stream)
            self._open_branches.clear()

    def _capture(self, step: Callable[[int], object], slot: int) -> torch.cuda.CUDAGraph:
        # torch.cuda.graph would wait for the whole device, which stalls the pipeline's other threads.
        graph = torch.cuda.CUDAGraph()
        with _capturing, torch.cuda.stream(self._capture_stream):
            torch.cuda.empty_cache()  # What the first runs left cached is of no use to a graph.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                self._run_joined(step, slot)
            finally:
                graph.capture_end()
        return graph

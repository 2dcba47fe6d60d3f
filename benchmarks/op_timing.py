"""Clocks and memory gauges for benchmarks/ops.py. Times are in seconds."""

import functools
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Function = Callable[..., Tensor]

_LEAST_RUNS = 3
_CACHE_MULTIPLE = 4
_MOST_BUFFER_SETS = 128
_SLOW_SECONDS = 0.05


@dataclass(frozen=True)
class Timing:
    least: float
    median: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        return cls(min(samples), statistics.median(samples))


@dataclass(frozen=True)
class Measurement:
    forward: Timing
    backward: Timing
    peak_bytes: int

    @property
    def total(self) -> float:
        return self.forward.median + self.backward.median


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def gradients(result: Tensor, inputs: Sequence[Tensor], grad: Tensor) -> tuple[Tensor, ...]:
    return torch.autograd.grad(result, [tensor for tensor in inputs if tensor.requires_grad], grad.view_as(result))


def measure(function: Function, inputs: Sequence[Tensor], grad: Tensor, seconds: float) -> Measurement:
    """Each pass by the wall clock, Python's share included, with the device idle before it and finished after it."""
    device = grad.device

    def run() -> tuple[float, float]:
        start = _now(device)
        result = function(*inputs)
        middle = _now(device)
        gradients(result, inputs, grad)
        return middle - start, _now(device) - middle

    peak_bytes = _peak_bytes(run, device)  # It warms up too.
    samples: list[tuple[float, float]] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < _LEAST_RUNS or time.perf_counter() < deadline:
        samples.append(run())
    forward, backward = zip(*samples, strict=True)
    return Measurement(Timing.of(forward), Timing.of(backward), peak_bytes)


def forward_alone(function: Function, inputs: Sequence[Tensor], seconds: float) -> float:
    """The median forward pass as in `measure`, but with no backward pass between two, in which this thread sleeps."""
    device = inputs[0].device
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < _LEAST_RUNS or time.perf_counter() < deadline:
        start = _now(device)
        function(*inputs)
        samples.append(_now(device) - start)
    return statistics.median(samples)


def _peak_bytes(run: Callable[[], object], device: torch.device) -> int:
    """The most tensor memory that `run` holds at once, beyond what existed before."""
    if device.type == "cuda":
        # Bytes asked for, because the size of the block that serves them depends on what ran earlier.
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_stats(device)["requested_bytes.all.current"]
        run()
        return torch.cuda.memory_stats(device)["requested_bytes.all.peak"] - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


def replay_seconds(step: Callable[..., object], tensors: Sequence[Tensor], bytes_per_step: int) -> float:
    """The GPU's own time for `step(*tensors)`: the median of a CUDA graph's replays.

    The graph steps through copies of the tensors, and keeps every result, until they fill four times the L2 cache.
    """
    cache_bytes = torch.cuda.get_device_properties(tensors[0].device).L2_cache_size
    count = min(-(-_CACHE_MULTIPLE * cache_bytes // bytes_per_step), _MOST_BUFFER_SETS)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()  # Each stream and graph has its own pool, and none can be freed during a capture.
    with torch.cuda.stream(stream):
        copies = [[one.detach().clone().requires_grad_(one.requires_grad) for one in tensors] for _ in range(count)]
        step(*copies[0])
        stream.synchronize()
        torch.cuda.empty_cache()
        graph.capture_begin()
        try:
            results = [step(*copy) for copy in copies]
        finally:
            graph.capture_end()
    start = _now(tensors[0].device)
    graph.replay()
    is_slow = _now(tensors[0].device) - start > _SLOW_SECONDS
    # Replays are queued without a pause, so the time to launch one hides behind the one before.
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(2 if is_slow else 16)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return statistics.median(map(torch.cuda.Event.elapsed_time, marks[:-1], marks[1:])) / 1000 / len(results)


def waits_for_gpu(run: Callable[[], object]) -> bool:
    """Whether it waits for the GPU. A graph cannot capture that, and trying would break the random generator."""
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        run()
    except RuntimeError as error:
        if "synchronizing" in str(error):
            return True
        raise
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def _best_seconds(run: Callable[[], object], device: torch.device) -> float:
    samples = []
    for _ in range(6):
        start = _now(device)
        run()
        samples.append(_now(device) - start)
    return min(samples)


@functools.cache
def copy_bandwidth(device: torch.device) -> float:
    """Bytes read plus bytes written per second, by the fastest way to copy far more than any cache holds."""
    source = torch.rand(2**28 if device.type == "cuda" else 2**26, device=device)
    target = torch.empty_like(source)
    # In a graph a plain copy goes to the copy engines, which reach only two thirds of what a kernel does.
    copies = [lambda: target.copy_(source), lambda: torch.neg(source, out=target)]
    if device.type == "cuda":
        times = [_best_seconds(lambda copy=copy: [copy() for _ in range(20)], device) / 20 for copy in copies]
        times.append(replay_seconds(torch.neg, [source], 2 * source.nbytes))
    else:
        times = [_best_seconds(copy, device) for copy in copies]
    return 2 * source.nbytes / min(times)


@functools.cache
def multiply_add_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Multiply-adds per second of a large matrix product, in the type that the kernels sum in."""
    size = 8192 if device.type == "cuda" else 1024
    matrix = torch.rand(size, size, device=device, dtype=torch.promote_types(dtype, torch.float32))
    return size**3 / _best_seconds(lambda: matrix @ matrix, device)

"""Kernels on NVIDIA's and AMD's cards: compiled side by side, kept in the cache, and loaded through the driver."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType

import torch

from . import cuda, hip
from .rtc import builds
from .rtc.builds import Architecture, Build, compile_cached

Function = cuda.Function | hip.Function

_started: dict[Build, Future[bytes]] = {}


def is_nvidia(device: torch.device) -> bool:
    """torch's builds for AMD's cards call them "cuda" too."""
    return device.type == "cuda" and torch.version.hip is None


def is_amd(device: torch.device) -> bool:
    return device.type == "cuda" and not is_nvidia(device)


def _driver() -> ModuleType:
    return hip if torch.version.hip else cuda


def architecture(device_index: int) -> Architecture:
    return _driver().architecture(device_index)


def shared_memory_limit(device_index: int) -> int:
    """The most bytes that one block may ask for."""
    return _driver().shared_memory_limit(device_index)


def describe(device_index: int) -> str:
    """Says how kernels reach this device, or raises KernelError with the reason that they cannot."""
    _driver().check_driver(device_index)
    return f"compiled by {builds.describe(architecture(device_index))}"


@functools.cache
def _compilers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(builds.usable_cores(), thread_name_prefix="compiler")


def compile_ahead(build: Build) -> None:
    if build not in _started:
        _started[build] = _compilers().submit(compile_cached, build)


@functools.cache
def _image(build: Build) -> bytes:
    return _started[build].result() if build in _started else compile_cached(build)


def load(build: Build, name: str, device_index: int) -> Function:
    return _driver().Function(_image(build), name, device_index)

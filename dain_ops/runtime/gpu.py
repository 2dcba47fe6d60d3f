"""Kernels on NVIDIA's and AMD's cards: compiled side by side, kept in the cache, and loaded through the driver."""

import contextlib
import functools
import hashlib
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import torch

from . import cache, cuda, hip, hiprtc, nvrtc
from .sources import Source, source_digest

Function = cuda.Function | hip.Function
Architecture = int | str  # NVIDIA's number, such as 89, or AMD's name, such as gfx1100.


class Build(NamedTuple):
    source: Source
    architecture: Architecture
    defines: tuple[str, ...]  # Each reads NAME=VALUE.


_started: dict[Build, Future[bytes]] = {}


def is_nvidia(device: torch.device) -> bool:
    """torch's builds for AMD's cards call them "cuda" too."""
    return device.type == "cuda" and torch.version.hip is None


def is_amd(device: torch.device) -> bool:
    return device.type == "cuda" and not is_nvidia(device)


def _driver() -> ModuleType:
    return hip if torch.version.hip else cuda


def _compiler(target: Architecture) -> ModuleType:
    return hiprtc if isinstance(target, str) else nvrtc


def architecture(device_index: int) -> Architecture:
    return _driver().architecture(device_index)


def shared_memory_limit(device_index: int) -> int:
    """The most bytes that one block may ask for."""
    return _driver().shared_memory_limit(device_index)


def describe(device_index: int) -> str:
    """Says how kernels reach this device, or raises KernelError with the reason that they cannot."""
    _driver().check_driver(device_index)
    target = architecture(device_index)
    return f"compiled by {_compiler(target).describe(target)}"


def compile_source(source: Source, target: Architecture, defines: tuple[str, ...]) -> bytes:
    return _compiler(target).compile_source(source, target, defines)


def compile_cached(build: Build) -> bytes:
    source, target, defines = build
    key = repr((source_digest(source.root), source.name, source.ending, defines, _compiler(target).describe(target)))
    name = f"{Path(source.name).stem}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"
    with contextlib.suppress(OSError):
        if entry := cache.find(name):
            return entry.read_bytes()
    image = compile_source(*build)
    with contextlib.suppress(OSError):  # A full disk only costs the next run the same compilation.
        cache.store(name, image)
    return image


@functools.cache
def _compilers() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, thread_name_prefix="compiler")


def compile_ahead(build: Build) -> None:
    if build not in _started:
        _started[build] = _compilers().submit(compile_cached, build)


@functools.cache
def _image(build: Build) -> bytes:
    return _started[build].result() if build in _started else compile_cached(build)


def load(build: Build, name: str, device_index: int) -> Function:
    return _driver().Function(_image(build), name, device_index)

"""Kernels on a GPU: compiled side by side, kept in the cache, and loaded through the driver."""

import contextlib
import functools
import hashlib
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch

from . import cache, cuda, nvrtc
from .sources import Source, source_digest

Function = cuda.Function
architecture = cuda.architecture


class Build(NamedTuple):
    source: Source
    architecture: int
    defines: tuple[str, ...]  # Each reads NAME=VALUE.


_started: dict[Build, Future[bytes]] = {}


def is_nvidia(device: torch.device) -> bool:
    """torch's builds for AMD's cards call them "cuda" too."""
    return device.type == "cuda" and torch.version.hip is None


def describe(device_index: int) -> str:
    """Says how kernels reach this device, or raises KernelError with the reason that they cannot."""
    cuda.check_driver(device_index)
    return f"compiled by {nvrtc.describe(architecture(device_index))}"


def compile_cached(build: Build) -> bytes:
    source, target, defines = build
    key = repr((source_digest(source.root), source.name, source.ending, defines, nvrtc.describe(target)))
    name = f"{Path(source.name).stem}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"
    with contextlib.suppress(OSError):
        if entry := cache.find(name):
            return entry.read_bytes()
    image = nvrtc.compile_source(*build)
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
    return Function(_image(build), name, device_index)

"""One file compiled for one kind of card, and the cache of such builds."""

import contextlib
import hashlib
import importlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from .. import cache
from ..sources import Source, source_digest

Architecture = int | str  # NVIDIA's number, such as 89, or AMD's name, such as gfx1100.


class Build(NamedTuple):
    source: Source
    architecture: Architecture
    defines: tuple[str, ...]  # Each reads NAME=VALUE.

    @classmethod
    def of(cls, source: Source, architecture: Architecture, scalar: str, defines: Mapping[str, object]) -> "Build":
        settings = {"SCALAR": scalar, **defines}
        return cls(source, architecture, tuple(f"{name}={value}" for name, value in settings.items()))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _compiler(target: Architecture) -> ModuleType:
    return importlib.import_module(".hiprtc" if isinstance(target, str) else ".nvrtc", __package__)


def describe(target: Architecture) -> str:
    """Names the compiler and what it makes, or raises KernelError with the reason that there is none."""
    return _compiler(target).describe(target)


def compile_source(source: Source, target: Architecture, defines: tuple[str, ...]) -> bytes:
    return _compiler(target).compile_source(source, target, defines)


def compile_cached(build: Build) -> bytes:
    """Where another thread or process is making the same build, this waits for that one."""
    source, target, defines = build
    key = repr((source_digest(source.root), source.name, source.ending, defines, describe(target)))
    name = f"{Path(source.name).stem}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"
    if image := _stored(name):
        return image
    with _turn_at(name):
        if not (image := _stored(name)):
            image = compile_source(*build)
            with contextlib.suppress(OSError):  # A full disk only costs the next run the same compilation.
                cache.store(name, image)
        return image


def _stored(name: str) -> bytes | None:
    with contextlib.suppress(OSError):
        if entry := cache.find(name):
            return entry.read_bytes()
    return None


@contextlib.contextmanager
def _turn_at(name: str) -> Iterator[None]:
    """The lock only saves work, so a build goes on without it where it cannot be had."""
    from filelock import FileLock  # A run that compiles nothing should not wait for this import.

    path = cache.cache_folder() / f"{name}.lock"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(path, timeout=30))
        yield
    with contextlib.suppress(OSError):
        path.unlink()

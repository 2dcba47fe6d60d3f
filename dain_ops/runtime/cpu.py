"""Finds or builds a library's CPU kernels, and calls them through ctypes."""

import contextlib
import ctypes
import struct
from pathlib import Path

import torch

from . import cache
from .compiler import BuildError, build_libraries, find_compiler
from .errors import KernelError
from .platforms import this_platform
from .sources import library_name, vector_levels
from .threads import parallel_for_address

_LAUNCH = struct.Struct("PPq3qq")  # CpuLaunch in kernel_cpu.h
_LEVELS_OF_CAPABILITY = {"AVX2": ("avx2",), "AVX512": ("avx512", "avx2")}


def _best_level(root: Path) -> str:
    """The widest vector code that this library has and that torch, which obeys ATEN_CPU_CAPABILITY, would run."""
    runnable = _LEVELS_OF_CAPABILITY.get(torch.backends.cpu.get_cpu_capability(), ())
    return next((level for level in runnable if level in vector_levels(root, this_platform())), "baseline")


def _built(root: Path, level: str, name: str) -> Path:
    try:
        libraries = build_libraries(root, [level], find_compiler(), this_platform())
    except BuildError as error:
        log = (cache.cache_folder() / name).with_suffix(".log")
        log.write_text(str(error), encoding="utf-8")
        raise KernelError(f"the C++ compiler failed (see {log}); set CXX to a working g++ or clang++") from error
    return cache.store(name, libraries[level])


def _load(root: Path, level: str) -> tuple[Path, ctypes.CDLL]:
    name = library_name(root, level, this_platform())
    installed = root.absolute() / name
    with contextlib.suppress(OSError):
        return installed, ctypes.CDLL(str(installed))
    try:
        path = cache.find(name) or _built(root, level, name)
        return path, ctypes.CDLL(str(path))
    except OSError as error:
        cure = "set DAIN_OPS_CACHE to another folder"
        raise KernelError(f"cannot build or load kernels in {cache.cache_folder()} ({error}); {cure}") from error


class CpuLibrary:
    """The library that setup.py built, or else one built now and cached."""

    def __init__(self, root: Path) -> None:
        self.level = _best_level(root)
        self.path, self._library = _load(root, self.level)

    def launch(self, symbol: str, arguments: bytes, extent: tuple[int, int, int], whole_planes: bool) -> None:
        buffer = ctypes.create_string_buffer(arguments, len(arguments))
        launch = _LAUNCH.pack(parallel_for_address(), ctypes.addressof(buffer), len(arguments), *extent, whole_planes)
        status = getattr(self._library, symbol)(launch)
        if status:
            cause = (
                "its arguments do not match its struct" if status == -1 else "its threads failed, or were interrupted"
            )
            raise KernelError(f"CPU kernel {symbol}: {cause}")

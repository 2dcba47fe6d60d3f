"""Finds the libraries of AMD's ROCm, first where torch's builds for it keep theirs."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from .errors import KernelError


def _files(folder: Path, name: str) -> list[Path]:
    return sorted(folder.glob(f"{name}[_0-9]*.dll" if sys.platform == "win32" else f"lib{name}.so*"))


def _candidates(name: str) -> Iterator[Path | str]:
    with contextlib.suppress(ImportError):
        import rocm_sdk  # AMD's own builds of torch, for Linux and Windows, depend on this package.

        yield from rocm_sdk.find_libraries(name)
    yield from _files(Path(torch.__file__).parent / "lib", name)
    if torch.version.hip:  # A torch that uses the system's ROCm has loaded it under this name.
        major, minor = map(int, torch.version.hip.split(".")[:2])
        on_windows = f"hiprtc{major:02}{minor:02}.dll" if name == "hiprtc" else f"{name}_{major}.dll"
        yield on_windows if sys.platform == "win32" else f"lib{name}.so.{major}"
    for root in filter(None, map(os.environ.get, ("ROCM_PATH", "HIP_PATH"))):
        yield from _files(Path(root, "bin" if sys.platform == "win32" else "lib"), name)


def open_library(name: str) -> ctypes.CDLL:
    """`name` is hiprtc or amdhip64."""
    for candidate in _candidates(name):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(candidate))
    raise KernelError(f"ROCm's {name} library was not found; install a ROCm build of torch, or set ROCM_PATH")

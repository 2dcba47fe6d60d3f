"""Compiles CUDA C++ with the NVRTC library that torch's CUDA builds ship. It needs no GPU and no toolkit."""

import contextlib
import ctypes
import ctypes.util
import functools
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .cache import cache_folder, publish
from .errors import KernelError
from .sources import COMMON_HEADERS, layout_flags, source_digest


def _candidates() -> Iterator[str]:
    bundled = [path for entry in sys.path for path in Path(entry).glob("nvidia/*/lib/libnvrtc.so.*")]
    bundled += (Path(torch.__file__).parent / "lib").glob("nvrtc64_*_0.dll")
    # The driver is known to run code from torch's own CUDA version, so that one comes first.
    major = (torch.version.cuda or "").split(".")[0]
    yield from map(str, sorted(bundled, key=lambda path: path.suffix != f".{major}"))
    if system := ctypes.util.find_library("nvrtc"):
        yield system


@functools.cache
def _nvrtc() -> ctypes.CDLL:
    for candidate in _candidates():
        with contextlib.suppress(OSError):
            # NVRTC opens this one by its bare name, which only works once it is loaded.
            for builtins in Path(candidate).parent.glob("*nvrtc-builtins*"):
                if builtins.suffix != ".a":
                    ctypes.CDLL(str(builtins))
            library = ctypes.CDLL(candidate)
            library.nvrtcGetErrorString.restype = ctypes.c_char_p
            return library
    raise KernelError("NVRTC was not found; install a CUDA build of torch, or run `pip install nvidia-cuda-nvrtc`")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_nvrtc(), name)(*arguments):
        raise KernelError(f"{name}: {_nvrtc().nvrtcGetErrorString(status).decode()}")


def version() -> str:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


def target_for(architecture: int) -> str:
    """sm_N where NVRTC knows the card. A newer card gets PTX for an older one, which its driver translates."""
    count = ctypes.c_int()
    _call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
    supported = (ctypes.c_int * count.value)()
    _call("nvrtcGetSupportedArchs", supported)
    if architecture in supported:
        return f"sm_{architecture}"
    if older := [known for known in supported if known < architecture]:
        return f"compute_{max(older)}"
    raise KernelError(f"NVRTC {version()} is too new for sm_{architecture}; install torch for an older CUDA version")


def _read(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
    content = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{what}", program, content)
    return content.raw


def compile_source(source: Path, architecture: int, defines: tuple[str, ...]) -> bytes:
    """Machine code for one file. Each define reads NAME=VALUE."""
    target = target_for(architecture)
    options = ["--std=c++17", f"--gpu-architecture={target}", f"-I{source.parent}", f"-I{COMMON_HEADERS}"]
    options += [*layout_flags(source.parent), *(f"-D{define}" for define in defines)]
    program = ctypes.c_void_p()
    _call("nvrtcCreateProgram", ctypes.byref(program), f'#include "{source.name}"'.encode(), b"main.cu", 0, None, None)
    try:
        encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        if _nvrtc().nvrtcCompileProgram(program, len(options), encoded):
            log = _read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise KernelError(f"NVRTC could not compile {source.name} for {target}:\n{log}")
        return _read(program, "CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))


def compile_cached(source: Path, architecture: int, defines: tuple[str, ...]) -> bytes:
    key = repr((source_digest(source.parent), source.name, architecture, defines, version()))
    entry = cache_folder() / f"{source.stem}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.cubin"
    with contextlib.suppress(OSError):
        return entry.read_bytes()
    image = compile_source(source, architecture, defines)
    with contextlib.suppress(OSError):  # A full disk only costs the next run the same compilation.
        publish(image, entry)
    return image

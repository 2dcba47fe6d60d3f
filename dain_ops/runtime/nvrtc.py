"""Compiles CUDA C++ with the NVRTC library that torch's CUDA builds ship. It needs no GPU and no toolkit."""

import contextlib
import ctypes
import ctypes.util
import functools
import hashlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from . import cache
from .errors import KernelError
from .sources import Source, layout_flags, source_digest, source_files


def _candidates() -> Iterator[str]:
    patterns = ("nvidia/*/lib/libnvrtc.so.*", "nvidia/*/bin/**/nvrtc64_*_0.dll")
    bundled = [*(Path(torch.__file__).parent / "lib").glob("nvrtc64_*_0.dll")]
    packaged = [path for entry in sys.path for pattern in patterns for path in Path(entry).glob(pattern)]
    bundled += sorted(packaged, key=lambda path: path.name, reverse=True)
    # The driver is known to run code from torch's own CUDA version, so that one comes first.
    major = (torch.version.cuda or "").split(".")[0]
    yield from map(str, sorted(bundled, key=lambda path: path.suffix != f".{major}"))
    if system := ctypes.util.find_library("nvrtc"):
        yield system


def libraries() -> Iterator[ctypes.CDLL]:
    """Each NVRTC that is installed, the best for this torch first."""
    for candidate in _candidates():
        try:
            # NVRTC opens this one by its bare name, which only works once it is loaded.
            for builtins in Path(candidate).parent.glob("*nvrtc-builtins*"):
                if builtins.suffix != ".a":
                    ctypes.CDLL(str(builtins))
            library = ctypes.CDLL(candidate)
        except OSError:
            continue
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        yield library


@functools.cache
def _nvrtc() -> ctypes.CDLL:
    for library in libraries():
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


def _strings(strings: Iterable[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    items = list(strings)
    return (ctypes.c_char_p * len(items))(*items)


def compile_source(source: Source, architecture: int, defines: tuple[str, ...]) -> bytes:
    """Machine code for one file. Each define reads NAME=VALUE."""
    target = target_for(architecture)
    # NVRTC 12 would take a generic lambda for host code.
    options = ["--std=c++17", f"--gpu-architecture={target}", "--device-as-default-execution-space"]
    options += [*layout_flags(source.root), *(f"-D{define}" for define in defines)]
    # The files go in memory, because NVRTC on Windows cannot open a path that is not ASCII.
    files = source_files(source.root)
    contents, names = _strings(files.values()), _strings(map(str.encode, files))
    program, main = ctypes.c_void_p(), f'#include "{source.name}"'.encode()
    _call("nvrtcCreateProgram", ctypes.byref(program), main, b"main.cu", len(files), contents, names)
    try:
        if _nvrtc().nvrtcCompileProgram(program, len(options), _strings(map(str.encode, options))):
            log = _read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise KernelError(f"NVRTC could not compile {source.name} for {target}:\n{log}")
        return _read(program, "CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))


def compile_cached(source: Source, architecture: int, defines: tuple[str, ...]) -> bytes:
    key = repr((source_digest(source.root), source.name, architecture, defines, version()))
    name = f"{Path(source.name).stem}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.cubin"
    with contextlib.suppress(OSError):
        if entry := cache.find(name):
            return entry.read_bytes()
    image = compile_source(source, architecture, defines)
    with contextlib.suppress(OSError):  # A full disk only costs the next run the same compilation.
        cache.store(name, image)
    return image

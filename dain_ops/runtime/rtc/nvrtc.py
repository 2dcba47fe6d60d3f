"""Compiles CUDA C++ with the NVRTC library that torch's CUDA builds ship. It needs no GPU and no toolkit."""

import ctypes
import ctypes.util
import functools
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import KernelError
from ..sources import Source, constants_in
from .interface import RuntimeCompiler

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def _torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    assert spec and spec.origin
    return Path(spec.origin).parent


@functools.cache
def torch_cuda_version() -> str | None:
    """torch.version.cuda, without importing torch."""
    return constants_in(_torch_folder() / "version.py")["cuda"]


def _candidates() -> Iterator[str]:
    patterns = ("nvidia/*/lib/libnvrtc.so.*", "nvidia/*/bin/**/nvrtc64_*_0.dll")
    bundled = [*(_torch_folder() / "lib").glob("nvrtc64_*_0.dll")]
    packaged = [path for entry in sys.path for pattern in patterns for path in Path(entry).glob(pattern)]
    bundled += sorted(packaged, key=lambda path: path.name, reverse=True)
    # The driver is known to run code from torch's own CUDA version, so that one comes first.
    major = (torch_cuda_version() or "").split(".")[0]
    yield from map(str, sorted(bundled, key=lambda path: path.suffix != f".{major}"))
    if system := ctypes.util.find_library("nvrtc"):
        yield system


def libraries() -> Iterator[RuntimeCompiler]:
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
        yield RuntimeCompiler(library, "NVRTC")


@functools.cache
def _nvrtc() -> RuntimeCompiler:
    for library in libraries():
        return library
    raise KernelError("NVRTC was not found; install a CUDA build of torch, or run `pip install nvidia-cuda-nvrtc`")


def version() -> str:
    return _nvrtc().version()


def target_for(architecture: int) -> str:
    """sm_N where NVRTC knows the card. A newer card gets PTX for an older one, which its driver translates."""
    count = ctypes.c_int()
    _nvrtc().call("GetNumSupportedArchs", ctypes.byref(count))
    supported = (ctypes.c_int * count.value)()
    _nvrtc().call("GetSupportedArchs", supported)
    if architecture in supported:
        return f"sm_{architecture}"
    if older := [known for known in supported if known < architecture]:
        return f"compute_{max(older)}"
    raise KernelError(f"NVRTC {version()} is too new for sm_{architecture}; install torch for an older CUDA version")


def describe(architecture: int) -> str:
    return f"NVRTC {version()} for {target_for(architecture)}"


def compile_source(source: Source, architecture: int, defines: tuple[str, ...]) -> bytes:
    target = target_for(architecture)
    # NVRTC 12 would take a generic lambda for host code.
    flags = [f"--gpu-architecture={target}", "--device-as-default-execution-space"]
    return _nvrtc().compile(source, defines, target, flags, "CUBIN" if target.startswith("sm_") else "PTX")

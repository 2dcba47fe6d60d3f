"""Loads compiled kernels through AMD's HIP runtime, and launches them on torch's current stream."""

import ctypes
import functools
from typing import Any

import torch

from .errors import KernelError
from .rocm import open_library
from .torch_internals import current_stream

_OUT_OF_MEMORY = 2
_POINTER_PAIR = ctypes.c_char_p * 2  # A kernel's parameters: its struct, and perhaps its extent.


@functools.cache
def _runtime() -> ctypes.CDLL:
    library = open_library("amdhip64")
    library.hipGetErrorString.restype = ctypes.c_char_p
    library.hipModuleLaunchKernel.argtypes = [ctypes.c_void_p, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3]
    return library


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_runtime(), name)(*arguments):
        _runtime().hipGetLastError()  # Or torch would report this error as that of its own next launch.
        kind = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else KernelError
        raise kind(f"{name}: {_runtime().hipGetErrorString(status).decode()} (HIP error {status})")


def architecture(device_index: int) -> str:
    return torch.cuda.get_device_properties(device_index).gcnArchName


def shared_memory_limit(device_index: int) -> int:
    return 64 * 1024  # What every card of AMD's grants a block.


def check_driver(device_index: int) -> None:
    _call("hipInit", 0)


@functools.cache  # This also keeps the image alive, which HIP may read again at a kernel's first use.
def _module(image: bytes, device_index: int) -> ctypes.c_void_p:
    module = ctypes.c_void_p()
    _call("hipModuleLoadData", ctypes.byref(module), image)
    return module


class Function:
    """One kernel of a compiled file, on one device."""

    def __init__(self, image: bytes, name: str, device_index: int) -> None:
        self._device_index = device_index
        self._handle = ctypes.c_void_p()
        with torch.cuda.device(device_index):
            _call("hipModuleGetFunction", ctypes.byref(self._handle), _module(image, device_index), name.encode())

    def launch(
        self, grid: tuple[int, int, int], block: tuple[int, int, int], shared_bytes: int, *parameters: bytes
    ) -> None:
        stream, pointers = current_stream(self._device_index), _POINTER_PAIR(*parameters)
        with torch.cuda.device(self._device_index):
            _call("hipModuleLaunchKernel", self._handle, *grid, *block, shared_bytes, stream, pointers, None)

"""Loads compiled kernels through the CUDA driver, and launches them on torch's current stream."""

import contextlib
import ctypes
import functools
import struct
from collections.abc import Iterator
from typing import Any

import torch

from .errors import KernelError
from .rtc.nvrtc import DRIVER
from .torch_internals import current_stream

_MAX_DYNAMIC_SHARED_BYTES = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_DEFAULT_SHARED_BYTES = 48 * 1024
_OUT_OF_MEMORY = 2
_CONFIG = struct.Struct("7IPPI4x")  # CUlaunchConfig. One struct is quicker through ctypes than eight numbers.
_HANDLE_SLOT = ctypes.c_void_p * 1
_POINTER_PAIR = ctypes.c_char_p * 2  # A kernel's parameters: its struct, and perhaps its extent.


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(DRIVER)
    except OSError as error:
        raise KernelError("the NVIDIA driver's library was not found; the CUDA kernels need an NVIDIA card") from error


def _error(action: str, status: int) -> Exception:
    text = ctypes.c_char_p()
    _driver().cuGetErrorString(status, ctypes.byref(text))
    kind = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else KernelError
    return kind(f"{action}: {(text.value or b'unknown error').decode()} (CUDA error {status})")


def _call(name: str, *arguments: Any) -> None:
    """Calls a function of the driver.

    Pointers and handles must be ctypes objects, because plain ints pass as C ints.
    """
    if status := getattr(_driver(), name)(*arguments):
        raise _error(name, status)


@functools.cache
def _primary_context(device_index: int) -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", ctypes.byref(device), device_index)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


@contextlib.contextmanager
def _on_device(device_index: int) -> Iterator[None]:
    # Autograd's threads may have no current context, and any thread may have another device's.
    _call("cuCtxPushCurrent_v2", _primary_context(device_index))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


def architecture(device_index: int) -> int:
    major, minor = torch.cuda.get_device_capability(device_index)
    return 10 * major + minor


def shared_memory_limit(device_index: int) -> int:
    properties: Any = torch.cuda.get_device_properties(device_index)  # torch's stubs lack this field.
    return int(properties.shared_memory_per_block_optin)


def check_driver(device_index: int) -> None:
    _primary_context(device_index)


@functools.cache
def _module(image: bytes, device_index: int) -> ctypes.c_void_p:
    module = ctypes.c_void_p()
    with _on_device(device_index):
        _call("cuModuleLoadData", ctypes.byref(module), image)
    return module


class Function:
    """One kernel of a compiled file, on one device."""

    def __init__(self, image: bytes, name: str, device_index: int) -> None:
        self._device_index = device_index
        self._context = _primary_context(device_index)
        self._name = name
        # The first never waits, so it keeps the interpreter lock, which other threads would be slow to give back.
        self._get_context = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("cuCtxGetCurrent", _driver()))
        self._launch_kernel = _driver().cuLaunchKernelEx
        self._handle = ctypes.c_void_p()
        self._shared_limit = _DEFAULT_SHARED_BYTES
        module = _module(image, device_index)
        with _on_device(device_index):
            _call("cuModuleGetFunction", ctypes.byref(self._handle), module, name.encode())

    def launch(
        self, grid: tuple[int, int, int], block: tuple[int, int, int], shared_bytes: int, *parameters: bytes
    ) -> None:
        context = _HANDLE_SLOT()
        if status := self._get_context(context):
            raise _error("cuCtxGetCurrent", status)
        if context[0] != self._context.value and not self._adopts_context(context[0]):
            with _on_device(self._device_index):
                return self.launch(grid, block, shared_bytes, *parameters)
        if shared_bytes > self._shared_limit:
            _call("cuFuncSetAttribute", self._handle, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
            self._shared_limit = shared_bytes
        config = _CONFIG.pack(*grid, *block, shared_bytes, current_stream(self._device_index), 0, 0)
        if status := self._launch_kernel(config, self._handle, _POINTER_PAIR(*parameters), None):
            raise _error(f"launching {self._name}", status)

    def _adopts_context(self, current: int | None) -> bool:
        """Whether this context may stay current.

        It may if torch would bind it anyway, and later launches are then faster.
        """
        if current is not None or torch.cuda.current_device() != self._device_index:
            return False
        _call("cuCtxSetCurrent", self._context)
        return True

"""Fills the cache for an NVIDIA card before torch is there to ask about it."""

import contextlib
import ctypes
import os
import queue
import threading
from collections.abc import Mapping, Sequence

from ..errors import KernelError
from ..sources import Source
from . import nvrtc
from .builds import Build, compile_cached, usable_cores

_CAPABILITY = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def architecture(device_index: int) -> int | None:
    """None if there is no such card, or if torch was built without CUDA."""
    if nvrtc.torch_cuda_version() is None:
        return None
    os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")  # As torch does before it starts the driver.
    try:
        driver = ctypes.CDLL(nvrtc.DRIVER)
    except OSError:
        return None
    device, numbers = ctypes.c_int(), (ctypes.c_int(), ctypes.c_int())
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), device_index):
        return None
    for number, attribute in zip(numbers, _CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, device)
    return 10 * numbers[0].value + numbers[1].value


def compile_all(target: int, sources: Sequence[tuple[Source, str, Mapping[str, object]]]) -> None:
    """Builds each source for its scalar type and defines, on all cores but one. It gives up when the program ends."""
    waiting: queue.SimpleQueue[Build] = queue.SimpleQueue()
    for source, scalar, defines in sources:
        waiting.put(Build.of(source, target, scalar, defines))

    def work() -> None:
        with contextlib.suppress(queue.Empty, KernelError):  # The job meets the same error, and reports it.
            while threading.main_thread().is_alive():
                compile_cached(waiting.get_nowait())

    helpers = [threading.Thread(target=work, name="compiler") for _ in range(min(usable_cores() - 2, len(sources)))]
    with contextlib.suppress(RuntimeError):  # No thread can start once the program is ending.
        for helper in helpers:
            helper.start()
    work()

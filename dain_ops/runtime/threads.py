"""The C function through which CPU kernels share their rows among threads."""

import concurrent.futures
import ctypes
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# `parallel_for` in kernel_cpu.h, and the body that it calls.
_BODY = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_PARALLEL_FOR = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _BODY, ctypes.c_void_p)


@functools.cache
def parallel_for_address() -> int:
    """Both functions follow torch.set_num_threads."""
    return ctypes.cast(_torch_parallel_for() or _own_parallel_for, ctypes.c_void_p).value or 0


def _torch_parallel_for() -> Any:
    """The entry to torch's own pool, or None under torch 2.9, which lacks it."""
    for path in sorted((Path(torch.__file__).parent / "lib").glob("*torch_cpu.*")):
        is_library = path.suffix in (".so", ".dylib", ".dll")
        if is_library and (function := getattr(ctypes.CDLL(str(path)), "torch_parallel_for", None)):
            return function
    return None


@functools.cache
def _pool(workers: int) -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(workers, "dain_ops")


@_PARALLEL_FOR
def _own_parallel_for(begin: int, end: int, grain: int, body: Callable[[int, int, int], None], context: int) -> int:
    """Python's threads do run side by side here, since ctypes releases the interpreter's lock for each body."""
    threads, futures = torch.get_num_threads(), []
    parts = max(1, min(threads, (end - begin) // grain))
    own, *others = itertools.pairwise(begin + (end - begin) * part // parts for part in range(parts + 1))
    try:
        for rows in others:
            futures.append(_pool(threads - 1).submit(body, *rows, context))
        body(*own, context)
        concurrent.futures.wait(futures)
    except BaseException:  # No exception can pass through C, and the caller's buffers must outlive every body.
        concurrent.futures.wait(futures)
        return 1
    return 0

"""What lets one piece of PyTorch code run eagerly, replay as a CUDA graph, and be traced, exported or compiled.

Under torch.jit.trace a size is a tensor. Arithmetic on it is recorded and a Python branch is not, so the network's
rules about sizes are arithmetic, and one ONNX file serves frames of any size.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from dain_ops.runtime.torch_internals import is_transformed

Made = TypeVar("Made")


def is_traced() -> bool:
    """Whether torch.compile, torch.export or torch.jit.trace is recording. Each step must then be one of torch's."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def wants_gradients() -> bool:
    """torch.jit.trace checks its result against a second one that it makes without them, so it never does."""
    return torch.is_grad_enabled() and not torch.jit.is_tracing()


def either(index: int, first: Tensor, second: Tensor) -> Tensor:
    """The first picture or the smaller second one, by an index that comes from sizes."""
    if not isinstance(index, Tensor):
        return second if index else first
    height, width = first.shape[2:]
    below, right = height - second.shape[2], width - second.shape[3]
    both = torch.where(index > 0, F.pad(second, (0, right, 0, below)), first)
    return both[:, :, : height - index * below, : width - index * right]


def first_at_least(size: int, choices: Sequence[int]) -> int:
    """`choices` rise."""
    if isinstance(size, Tensor):
        table = torch.tensor(choices)
        return table[(table < size).sum()]
    return next(choice for choice in choices if choice >= size)


def constant(make: Callable[..., Made]) -> Callable[..., Made]:
    """For a function from a device and some sizes to a tensor, or to a named tuple of them.

    Callers pass any tensor on that device in its place. The result is made once, which saves launches, and copies from
    the host that a CUDA graph could not hold. It must be small, because graphs need it to be kept for ever.
    """

    @functools.cache
    def remembered(device: torch.device, *sizes: int) -> Any:
        with torch.inference_mode(False):
            made: Any = make(torch.device("cpu"), *sizes)
            # These copies end before they return, so any stream may read them.
            return made.to(device) if isinstance(made, Tensor) else made._make(each.to(device) for each in made)

    def get(like: Tensor, *sizes: int) -> Made:
        if is_traced() or type(like) is not Tensor or is_transformed([like]):
            return make(like.device, *sizes)
        return remembered(like.device, *sizes)

    return get


def autocast_type(like: Tensor) -> torch.dtype | None:
    device = like.device.type
    return torch.get_autocast_dtype(device) if device != "meta" and torch.is_autocast_enabled(device) else None


def without_autocast(like: Tensor) -> contextlib.AbstractContextManager[object]:
    """For matrix products that must keep the type of their inputs."""
    return torch.autocast(like.device.type, enabled=False) if autocast_type(like) else contextlib.nullcontext()

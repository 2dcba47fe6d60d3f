"""Every private name of torch that the ops use. Each has a slower public route, for a torch that drops it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def _private(path: str, otherwise: Any) -> Any:
    try:
        return functools.reduce(getattr, path.split("."), torch)
    except AttributeError:
        return otherwise


def _perhaps(*_: object) -> bool:
    return True


def _empty_on(device: int | str, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


_dispatch_modes = _private("_C._len_torch_dispatch_stack", _perhaps)
_is_profiling = _private("_C._autograd._profiler_enabled", _perhaps)
_is_zero_tensor = _private("Tensor._is_zerotensor", _perhaps)
_is_tracing = _private("_C._is_tracing", torch.jit.is_tracing)
_is_wrapper = _private("_C._functorch.is_functorch_wrapped_tensor", _perhaps)
_transforms_are_active = _private("_C._are_functorch_transforms_active", None)
_TensorGuards = _private("_C._dynamo.guards.TensorGuards", None)
_empty_on_cpu = _private("_C._dynamo.guards._empty_strided_cpu", functools.partial(_empty_on, "cpu"))
_empty_on_current_gpu = _private("_C._dynamo.guards._empty_strided_cuda", functools.partial(_empty_on, "cuda"))
_current_gpu = _private("_C._cuda_getDevice", torch.cuda.current_device)
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

current_stream = _private("_C._cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream)
# Asks the system to let this process use the CPU's matrix unit. False if there is none.
claim_amx = _private("cpu._init_amx", lambda: False)


def may_skip_dispatcher(tensors: Sequence[Tensor]) -> bool:
    """Whether these tensors' memory holds their values, in eager mode, with nobody watching which ops run."""
    if torch.compiler.is_compiling():
        return False
    for tensor in tensors:
        if type(tensor) not in _PLAIN_TYPES or tensor.is_meta or _is_wrapper(tensor):
            return False
        if tensor.is_neg() or _is_zero_tensor(tensor):  # Lazy values, which the dispatcher writes out.
            return False
    return not ops_are_watched()


def ops_are_watched() -> bool:
    return _dispatch_modes() or _is_tracing() or _is_profiling()


def signature_guard(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """Tells in one call whether other tensors differ from these in their values and addresses alone.

    It is the test with which torch.compile guards its inputs, and also sees autocast, inference mode and torch.func.
    """
    if _TensorGuards is None:
        return lambda *_: False
    sizes, strides = [list(tensor.shape) for tensor in tensors], [list(tensor.stride()) for tensor in tensors]
    return _TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check


def allocator(device_index: int) -> Callable[..., Tensor]:
    """The fastest function that makes an empty tensor from a shape, strides and a dtype. The CPU's index is -1."""
    if device_index < 0:
        return _empty_on_cpu
    return _empty_on_current_gpu if _current_gpu() == device_index else functools.partial(_empty_on, device_index)


def autograd_is_watching(tensors: Sequence[Tensor]) -> bool:
    """Whether an op on these tensors has to be recorded, for either mode of differentiation."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return getattr(torch.autograd.forward_ad, "_current_level", 0) >= 0


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its Python half, which only serves torch.func. `may_skip_dispatcher` rules that out."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def is_transformed(tensors: Sequence[Tensor]) -> bool:
    """Whether a transform of torch.func is at work on these tensors."""
    if _transforms_are_active is not None:
        return _transforms_are_active()
    return any(torch.func.debug_unwrap(tensor) is not tensor for tensor in tensors)

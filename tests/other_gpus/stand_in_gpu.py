"""A device of torch's, "standin", that computes on the CPU, and is as strict as Apple's and Intel's GPUs.

It has no float64, its tensors give no NumPy arrays, and they do not mix with the CPU's. STAND_IN_FAULT may be "wrong",
for convolutions that are off, or "crash". Registering it cannot be undone, so it needs a process of its own.
"""

import os
import types

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
KIND = "standin"
_MAY_MIX = {aten.copy_, aten._copy_from, aten.index, aten.index_put_, aten.index_put}
_SLOW_IN_FLOAT16 = {aten.convolution.default, aten.bmm.default}
_FACTORIES = [
    *("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "linspace", "eye"),
    *("eye.m", "hann_window", "hann_window.periodic", "fft_fftfreq", "fft_rfftfreq", "rand", "randn", "randperm"),
]
_libraries = []
ops_seen = set()


class StandIn(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        if values.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"{KIND} has no float64")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        with torch.inference_mode(False):  # A view of one made in inference mode could get no version counter.
            tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=f"{KIND}:0", **layout)
        tensor.on_cpu = values
        return tensor

    def tolist(self):
        return self.on_cpu.tolist()

    def __repr__(self):
        return f"StandIn({self.on_cpu})"

    @classmethod
    def __torch_dispatch__(cls, op, _, arguments=(), keywords=None):
        return _run(op, arguments, keywords or {})


def _on_cpu(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.on_cpu if isinstance(value, StandIn) else value


def _mapped(function, tree):
    if isinstance(tree, dict):
        return {key: _mapped(function, value) for key, value in tree.items()}
    if type(tree) is list or type(tree) is tuple:
        return type(tree)(_mapped(function, branch) for branch in tree)
    return function(tree)


def _widened(value):
    return value.float() if isinstance(value, torch.Tensor) else value


def _norm(values, order=2, axes=None, keepdim=False, dtype=None):
    """torch's own is many times as slow across channels on a CPU."""
    sizes = values.abs().float()
    result = sizes.amax(axes, keepdim) if order == torch.inf else sizes.pow(order).sum(axes, keepdim).pow(1 / order)
    return result.to(dtype or values.dtype)


def _run(op, arguments, keywords):
    given = {}
    ops_seen.add(op)

    def unwrapped(value):
        if isinstance(value, torch.Tensor):
            if value.is_cpu and value.ndim and op.overloadpacket not in _MAY_MIX:
                raise RuntimeError(f"{op} got tensors on both {KIND} and the CPU")
            given[id(_on_cpu(value))] = value
        return _on_cpu(value)

    def wrapped(value):
        if not isinstance(value, torch.Tensor) or stays_on_cpu:
            return value
        return given[id(value)] if op._schema.is_mutable and id(value) in given else StandIn(value.resolve_conj())

    stays_on_cpu = keywords.get("device") == torch.device("cpu")
    arguments, keywords = _mapped(unwrapped, (arguments, keywords))
    fault = os.environ.get("STAND_IN_FAULT") if op is aten.convolution.default else None
    if fault == "crash":
        os._exit(70)
    with torch.inference_mode(False), torch.no_grad():
        if op in _SLOW_IN_FLOAT16 and {each.dtype for each in given.values()} == {torch.float16}:
            result = op(*_mapped(_widened, arguments), **keywords).to(keywords.get("dtype") or torch.float16)
        else:
            result = (_norm if op is aten.linalg_vector_norm.default else op)(*arguments, **keywords)
    return _mapped(wrapped, -result if fault == "wrong" else result)


def _factory(op):
    return lambda *arguments, **keywords: _run(op, arguments, keywords)


def _copy_from(source, target, non_blocking=False):
    _on_cpu(target).copy_(_on_cpu(source))
    return target


def register():
    """torch calls this as it is imported, if an entry point in the group torch.backends names it."""
    answers = {"is_available": True, "is_initialized": True, "device_count": 1, "current_device": 0}
    answers |= {"_is_in_bad_fork": False, "manual_seed_all": None, "get_device_name": "Stand-in GPU"}
    answers |= {"get_device_properties": types.SimpleNamespace(total_memory=1 << 30)}
    answers |= {"get_amp_supported_dtype": [torch.float16, torch.bfloat16]}
    module = types.SimpleNamespace(**{name: lambda *_, answer=answer: answer for name, answer in answers.items()})
    _setup_privateuseone_for_python_backend(KIND, module)
    torch.__future__.set_overwrite_module_params_on_conversion(True)  # Setting `.data` would miss `on_cpu`.
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    for name in _FACTORIES:
        packet, _, overload = name.partition(".")
        library.impl(name, _factory(getattr(getattr(aten, packet), overload or "default")), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")

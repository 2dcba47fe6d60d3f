"""The network's kernels."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dain.models.network.builds import stream_needs, units_by_kernel
from dain.models.network.layout import GPU_TEAM
from dain.models.tracing import is_traced
from dain_ops.runtime import Kernel, KernelLibrary
from dain_ops.runtime.gpu import is_amd, is_nvidia
from dain_ops.runtime.sources import Source, source_files
from dain_ops.runtime.torch_internals import claim_amx

LIBRARY = KernelLibrary(Path(__file__).parent, trial="dain.selftest.first_use")
# These cards have the instructions for tensor cores, but not the hardware. The T4 has both.
_SMALL_TURING = re.compile(r"GTX 16|\bT\d{3,4}\b|\bMX ?\d|CMP 30HX")


@functools.cache
def gpu_sources() -> dict[str, Source]:
    """What a GPU compiles for each kernel."""
    return {name: LIBRARY.source(*unit) for name, unit in units_by_kernel(source_files(LIBRARY.root)).items()}


@functools.cache
def _kernel(name: str) -> Kernel:
    return Kernel(LIBRARY, gpu_sources().get(name, LIBRARY.source("cpu.cpp")), name)


def compile_ahead(device: torch.device, dtype: torch.dtype, shrinks: bool = False, packs: bool = False) -> None:
    """On a GPU, starts to compile a stream's kernels side by side."""
    if device.type != "cuda" or LIBRARY.status(device).backend == "reference":
        return
    tensor_cores = uses_tensor_cores(device, dtype)
    for name, source in gpu_sources().items():
        if stream_needs(name, source.name, tensor_cores, shrinks, packs):
            _kernel(name).compile_ahead(device, dtype)


def may_launch(like: Tensor) -> bool:
    """Whether the plain form may hand a step to a kernel. A program that torch records must stand without them."""
    return not is_traced() and not like.is_meta and LIBRARY.is_native(like.device)


def launch(name: str, like: Tensor, extent: tuple[int, ...], *, whole_planes: bool = False, **fields: Any) -> None:
    """Runs a kernel for the device and type of `like`, over (width, height) or (width, height, depth).

    `fields` are those of its struct, in their order. A tuple stands for a struct within it.
    """
    width, height, depth = (*extent, 1)[:3]
    _kernel(name)(like, (width, height, depth), *_flattened(fields.values()), whole_planes=whole_planes)


def trains_on_kernels(device: torch.device) -> bool:
    """The check of AMD's cards covers only the kernels of inference."""
    return not is_amd(device) and LIBRARY.is_native(device)


def team_extent(like: Tensor, columns: int, rows: int, batch: int = 1) -> tuple[int, int, int]:
    """For a kernel that gives each cell a team (common/teams.h)."""
    return columns * (GPU_TEAM if like.is_cuda else 1), rows, batch


def _flattened(fields: Iterable[Any]) -> Iterator[Any]:
    for field in fields:
        if isinstance(field, tuple):
            yield from _flattened(field)
        else:
            yield field


def uses_tensor_cores(device: torch.device, activations: torch.dtype) -> bool:
    """Whether the kernels for them apply."""
    if not is_nvidia(device) or activations != torch.float16:
        return False
    generation = torch.cuda.get_device_capability(device)
    return generation > (7, 5) or (
        generation == (7, 5) and not _SMALL_TURING.search(torch.cuda.get_device_name(device))
    )


def _kernels_multiply_bfloat16() -> bool:
    """Whether the CPU kernels, which must be loaded, were compiled with the instructions for it."""
    answer = torch.zeros(1, dtype=torch.float32, device="cpu")
    launch("multiplies_bfloats", answer, (1, 1), answer=answer)
    return bool(answer)


@functools.cache
def has_amx() -> bool:
    """Whether the kernels can use a matrix unit in the CPU."""
    return _kernels_multiply_bfloat16() and claim_amx()


@functools.cache
def has_bfloat16_vectors() -> bool:
    """Whether they can use the instruction of AMD's Zen 4 and newer, which does two products in the time of one."""
    features: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # torch 2.9 lacks it.
    is_amd = features.get("sse4a", False)  # Intel's form of the instruction is not known to gain.
    return is_amd and features["avx512_bf16"] and _kernels_multiply_bfloat16()


def stored_type(precision: torch.dtype) -> torch.dtype:
    """Of the values between blocks. Frames, flows and coordinates are float32 at every precision.

    bfloat16 serves only for the products within the blocks that render.
    """
    return torch.float32 if precision == torch.bfloat16 else precision

"""Compiles the CUDA sources for AMD's cards, with the hipRTC library that torch's ROCm builds ship. It needs no GPU."""

import functools

import torch

from ..rocm import open_library
from ..sources import Source
from .interface import RuntimeCompiler


@functools.cache
def _hiprtc() -> RuntimeCompiler:
    return RuntimeCompiler(open_library("hiprtc"), "hipRTC")


def describe(architecture: str) -> str:
    """Raises KernelError if there is no hipRTC."""
    _hiprtc()
    return f"the hipRTC of ROCm {torch.version.hip} for {architecture}"  # Its own version number never changes.


def compile_source(source: Source, architecture: str, defines: tuple[str, ...]) -> bytes:
    """`architecture` is a name such as gfx1100, perhaps with features, as in gfx90a:sramecc+:xnack-."""
    return _hiprtc().compile(source, defines, architecture, [f"--offload-arch={architecture}", "-O3"], "Code")

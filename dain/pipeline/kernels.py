"""The pipeline's folder of kernels, and the way to run one in the caller's thread."""

from pathlib import Path

import torch

from dain_ops.runtime import Kernel, KernelLibrary

LIBRARY = KernelLibrary(Path(__file__).parent)
MOST_PLANES = 4

_ON_CPU = torch.empty(0, dtype=torch.float32, device="cpu")


def has_host_kernels() -> bool:
    """A job on a GPU needs no compiler for the CPU, so their absence is no cause for a warning."""
    return LIBRARY.status(_ON_CPU.device).backend == "cpu"


def run_on_host(kernel: Kernel, *arguments: int) -> None:
    """Each call gives up the interpreter lock, and then queues for it. So a link makes few calls, and large ones."""
    kernel(_ON_CPU, (1, 1, 1), *arguments)

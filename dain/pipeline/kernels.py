"""The pipeline's kernel library, and how to run one of its kernels in the caller's thread."""

from pathlib import Path

import torch

from dain_ops.runtime import Kernel, KernelLibrary

LIBRARY = KernelLibrary(Path(__file__).parent, trial="dain.selftest.first_use")
MOST_PLANES = 4

_ON_CPU = torch.empty(0, dtype=torch.float32, device="cpu")


def has_host_kernels() -> bool:
    """Whether the CPU kernels are built. It does not warn if not, because a job on a GPU can do without them."""
    return LIBRARY.status(_ON_CPU.device).backend == "cpu"


def run_on_host(kernel: Kernel, *arguments: int) -> None:
    """Runs a CPU kernel in this thread. Each call must wait to get the GIL back, so make few calls, and large ones."""
    kernel(_ON_CPU, (1, 1, 1), *arguments)

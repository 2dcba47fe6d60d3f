"""The network's kernels."""

import functools
from pathlib import Path

import torch

from dain_ops.runtime import Kernel, KernelLibrary

LIBRARY = KernelLibrary(Path(__file__).parent / "csrc")
# Each includes the headers before it, so one compilation serves all the kernels of inference or of training.
SOURCE, TRAINING_SOURCE = "finish.h", "training.h"
# These run in the convolutions' type during training, so they compile apart.
LAYERS_SOURCE = "training_layers.h"


@functools.cache
def kernel(name: str, source: str = SOURCE) -> Kernel:
    return LIBRARY.kernel(source, name)


def activation_type(device: torch.device) -> torch.dtype:
    """The convolutions' type. Frames, flows and coordinates are float32 everywhere."""
    return torch.float16 if device.type == "cuda" else torch.float32

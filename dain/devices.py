"""The device that a name stands for."""

import torch

from dain.errors import InputError


def resolve_device(device: str | torch.device = "auto") -> torch.device:
    """`auto` is the first of CUDA, Apple's GPU and the CPU that exists. A missing device is an error."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        chosen = torch.device(device)
    except RuntimeError:
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda", "mps"):
        raise InputError(f"unknown device {str(device)!r}; use auto, cpu, mps, cuda or cuda:N")
    if chosen.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("device mps needs a Mac with Apple's GPU")
    if chosen.type != "cuda":
        return torch.device(chosen.type)
    if (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"there is no {chosen}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", torch.cuda.current_device() if chosen.index is None else chosen.index)

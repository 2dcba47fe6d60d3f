"""Where a run trains, and how much footage it keeps there."""

import warnings

import torch
from torch.nn import functional as F

from dain.devices import resolve_device
from dain.errors import InputError, one_line
from dain.training.recipe import Recipe

_POOL_SHARE = 1 / 4  # Of the device's memory. A step needs the rest.
_SAMPLINGS = (("bilinear", "border"), ("bicubic", "border"), ("bicubic", "reflection"))


def training_device(name: str) -> torch.device:
    """As `resolve_device`, but `auto` passes over a GPU on which this torch cannot train."""
    device = resolve_device(name)
    if device.type in ("cpu", "cuda") or (fault := sampling_fault(device)) is None:
        return device
    cause = f"torch {torch.__version__} cannot train on {device} ({fault})"
    if name != "auto":
        raise InputError(f"{cause}; pass --device cpu, or try a newer torch")
    warnings.warn(f"training on the CPU, because {cause}", RuntimeWarning, stacklevel=2)
    return torch.device("cpu")


def sampling_fault(device: torch.device) -> str | None:
    """Why this device cannot train, if so. On Apple's GPU, torch 2.11 lacks bicubic sampling and its gradients."""
    for mode, padding in _SAMPLINGS:
        picture, grid = (torch.zeros(1, 2, 2, 2, device=device, requires_grad=True) for _ in range(2))
        try:
            F.grid_sample(picture, grid, mode, padding, align_corners=True).sum().backward()
        except RuntimeError as error:
            return one_line(error).split(". ")[0][:120]
    return None


def default_pool_gigabytes(device: torch.device) -> float:
    """How much footage to keep on the device. It depends on total memory, not free memory, so runs are repeatable."""
    if device.type == "cpu":
        return Recipe.pool_gigabytes
    if device.type == "mps":
        memory = torch.mps.recommended_max_memory()
    else:
        memory = torch.get_device_module(device).get_device_properties(device).total_memory
    return min(Recipe.pool_gigabytes, round(_POOL_SHARE * memory / 1e9, 1))

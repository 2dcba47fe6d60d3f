"""Puts a model on a device, or on the CPU when that device is full."""

import copy
import itertools
import os
from typing import NamedTuple

import torch
from torch import nn

from dain.devices import CPU
from dain.errors import InputError
from dain.loading import load_model, resolve_device
from dain.models import Interpolator
from dain.notices import Notices
from dain.options import Settings

from .model_settings import check_scale

_OUT_OF_MEMORY_TEXTS = (
    *("out of memory", "can't allocate memory", "_ALLOC_FAILED", "ALLOCATION_FAILED"),
    *("miopenStatusAllocFailed", "OUT_OF_DEVICE_MEMORY"),  # From AMD's and Intel's libraries.
)


class PlacedModel(NamedTuple):
    model: Interpolator
    device: torch.device


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether the error, or its cause, means that memory ran out.

    Each library words that differently, and a CUDA graph whose capture it interrupts raises another error on top.
    """
    while error is not None:
        if isinstance(error, torch.OutOfMemoryError):
            return True
        if isinstance(error, RuntimeError) and any(text in str(error) for text in _OUT_OF_MEMORY_TEXTS):
            return True
        error = error.__cause__ or error.__context__
    return False


def get_model(model: str | Interpolator, weights: str | os.PathLike[str] | None) -> Interpolator:
    if isinstance(model, str):
        return load_model(model, CPU, weights)
    if not isinstance(model, Interpolator):
        raise TypeError(f"model must be a name or an Interpolator, not {type(model).__name__}")
    if weights is not None:
        raise InputError("weights go with a model's name, not with a model that is already loaded")
    return model


def choose_devices(device: str | torch.device, model: str | Interpolator) -> list[torch.device]:
    """The devices in a comma-separated list of names. `auto` leaves a loaded model where it is."""
    if device == "auto" and isinstance(model, Interpolator):
        return [resolve_device(_home(model) or CPU)]
    return [resolve_device(name.strip()) for name in str(device).split(",")]


def place_on_one(
    model: str | Interpolator, weights: str | os.PathLike[str] | None, device: str | torch.device, settings: Settings
) -> PlacedModel:
    """Chooses one device for the model, for callers that cannot use several. The model moves there at first use."""
    devices = choose_devices(device, model)
    if len(devices) > 1:
        raise InputError(f"give one device here, not {device}")
    placed = PlacedModel(get_model(model, weights), devices[0])
    check_scale(placed.model, settings)
    return placed


def _home(model: nn.Module) -> torch.device | None:
    tensor = next(itertools.chain(model.parameters(), model.buffers()), None)
    return None if tensor is None else torch.device("mps") if tensor.is_mps else tensor.device


def on_device(model: Interpolator, device: torch.device) -> Interpolator:
    """The model itself if it is there already, or else a copy. Copying takes no memory on the device it leaves."""
    if _home(model) in (device, None):
        return model
    moved: dict[int, object] = {id(buffer): buffer.to(device) for buffer in model.buffers()}
    moved |= {id(weight): nn.Parameter(weight.detach().to(device), False) for weight in model.parameters()}
    return copy.deepcopy(model, moved)


def place(model: Interpolator, device: torch.device, notices: Notices) -> PlacedModel:
    try:
        return PlacedModel(on_device(model, device), device)
    except RuntimeError as error:
        if device == CPU or not is_out_of_memory(error):
            raise
    notices.add(f"{device} has no room for the model, so it runs on the CPU, which is much slower")
    return PlacedModel(on_device(model, CPU), CPU)

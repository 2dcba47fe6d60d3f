"""The ways to render a job's segments: in the calling process, in a process for each device, or on a Ray cluster."""

import os

import torch

from dain.errors import InputError
from dain.models import Interpolator
from dain.pipeline.device.placement import choose_devices, get_model

from .cluster import ClusterEngine
from .local import Engine
from .processes import DevicesEngine


def start_engine(
    model: str | Interpolator, weights: str | os.PathLike[str] | None, device: str | torch.device, ray: str | None
) -> Engine:
    engine = _choose_engine(model, weights, device, ray)
    if isinstance(model, str) and weights is None:
        engine.model_name = model
    return engine


def _choose_engine(
    model: str | Interpolator, weights: str | os.PathLike[str] | None, device: str | torch.device, ray: str | None
) -> Engine:
    if ray is not None:
        if str(device) not in ("auto", "cpu", "cuda"):
            raise InputError("Ray picks the devices, so with --ray, --device must be auto, cpu or cuda")
        return ClusterEngine(get_model(model, weights), ray, str(device))
    devices = choose_devices(device, model)
    if len(devices) == 1:
        return Engine(get_model(model, weights), devices[0])
    return DevicesEngine(get_model(model, weights), devices)

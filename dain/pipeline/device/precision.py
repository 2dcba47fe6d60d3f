"""Whether a device computes a model correctly in its fastest precision. Some GTX 16 cards give NaN in float16."""

import contextlib
import weakref

import torch
from torch import Tensor

from dain.errors import one_line
from dain.models import Interpolator
from dain.notices import Notices
from dain_ops.runtime.library import using_backend

from .model_settings import ModelSettings
from .placement import CPU, is_out_of_memory, on_device

LEAST_DECIBELS = 50

_faults: weakref.WeakKeyDictionary[Interpolator, dict[torch.device, str | None]] = weakref.WeakKeyDictionary()


def choose_precision(model: Interpolator, device: torch.device, asked: str | None, notices: Notices) -> str:
    """The precision that the user asked for, or else the fastest that passes a trial. The model must be on `device`."""
    fastest = model.precisions[0]
    if asked in model.precisions:
        return str(asked)
    if asked is not None:
        notices.add(f"computed in float32, because this model has no {asked} on {device}")
    if asked is not None or fastest == "float32":
        return "float32"
    known = _faults.setdefault(model, {})
    if device not in known:
        known[device] = _fault(model, device)
    if known[device] is None:
        return fastest
    notices.add(f"computed in float32, which is slower, because {fastest} on {device} {known[device]}")
    return "float32"


def _fault(model: Interpolator, device: torch.device) -> str | None:
    expected = _float32_frame(model, device)
    try:
        found = trial_frame(model, device, model.precisions[0])
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        return f"does not run ({one_line(error)[:120]})"
    if not found.isfinite().all():
        return "gives NaN"
    decibels = float(-10 * (found - expected).square().mean().log10())
    return f"has {decibels:.0f} dB against float32, and needs {LEAST_DECIBELS}" if decibels < LEAST_DECIBELS else None


def _float32_frame(model: Interpolator, device: torch.device) -> Tensor:
    """A GPU would have to compile its kernels again for float32, so plain PyTorch on the CPU stands in for it."""
    if device != CPU:
        with contextlib.suppress(Exception), using_backend("reference"):  # A user's own stage may need the GPU.
            return trial_frame(on_device(model, CPU), CPU, "float32")
    return trial_frame(model, device, "float32")


def trial_frame(model: Interpolator, device: torch.device, precision: str) -> Tensor:
    """The frame halfway through `pan([0, 10], 128, 128)`."""
    stream = ModelSettings(scale=1, curves=False, precision=precision).open_stream(model)
    for frame in pan([0, 10], 128, 128):
        stream.push(frame.to(device))
    return stream.render(0.5).cpu()


def pan(shifts: list[int], width: int, height: int) -> list[Tensor]:
    """Views of one smooth pattern, each so many pixels further right. A plain blend misses the middle one by far."""
    cells = (1, 3, height // 8, (width + max(shifts)) // 8 + 1)
    pattern = torch.rand(cells, generator=torch.Generator().manual_seed(0))
    picture = torch.nn.functional.interpolate(pattern, scale_factor=8, mode="bicubic").clamp(0, 1)
    return [picture[..., shift : shift + width].contiguous() for shift in shifts]

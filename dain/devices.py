"""The device that a name stands for."""

import os
import warnings

import torch

from dain import cards
from dain.errors import InputError
from dain_ops.runtime import trials
from dain_ops.runtime.gpu import is_amd, is_nvidia
from dain_ops.runtime.library import requested_backend

CPU = torch.device("cpu")


def resolve_device(device: str | torch.device = "auto") -> torch.device:
    """`auto` is the first NVIDIA card that runs, or else the fastest device that works. It warns of a GPU that fails.

    Any other name that cannot be used raises InputError.
    """
    if device == "auto":
        best, faults = best_device()
        for reason in faults:
            warnings.warn(f"running on {best}, because {reason}", RuntimeWarning, stacklevel=2)
        return best
    chosen = _named(device)
    if chosen != CPU and (fault := cards.missing_code(chosen.index) if is_nvidia(chosen) else first_use(chosen).fault):
        raise InputError(fault)
    return chosen


def _named(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", *_kinds()):
        raise InputError(f"unknown device {str(name)!r}; use auto, cpu, mps, xpu, cuda or cuda:N")
    if device.type == "cpu":
        return CPU
    present = gpus(device.type)
    if device.type == "mps" and not present:
        raise InputError("device mps needs a Mac with Apple's GPU")
    if (device.index or 0) >= len(present):
        cause = cards.unseen_card() if device.type == "cuda" and not present else None
        raise InputError(f"there is no {device}: {cause or f'torch {torch.__version__} sees {len(present)} GPUs'}")
    return present[_current_index(device.type) if device.index is None else device.index]


def _kinds() -> list[str]:
    """A package may add a kind of device to torch."""
    added = torch.accelerator.current_accelerator()
    return list(dict.fromkeys(["cuda", "xpu", "mps", *([added.type] if added else [])]))


def _current_index(kind: str) -> int:
    return 0 if kind == "mps" else torch.get_device_module(kind).current_device()


def gpus(*kinds: str) -> list[torch.device]:
    """Those of these kinds, or of all. torch's own count includes cards whose driver is too old for it."""
    found = []
    for kind in kinds or _kinds():
        if kind == "mps":
            found += [torch.device(kind)] if torch.backends.mps.is_available() else []
        elif (module := torch.get_device_module(kind)).is_available():
            found += [torch.device(kind, index) for index in range(module.device_count())]
    return found


def first_use(device: torch.device) -> trials.Outcome:
    """Checks a GPU that is not NVIDIA's against the CPU. One of AMD's may fail our kernels, and still run PyTorch's."""
    backends = {"auto": ["native", "reference"]}.get(requested_backend(), [requested_backend()])
    for backend in backends if is_amd(device) else ["reference"]:
        if (outcome := trials.outcome_of("dain.selftest.first_use", device, backend)).fault is None:
            return outcome
    name = f"{device}, {trials.device_name(device)},"
    return trials.Outcome(f"{name} failed its check against the CPU ({outcome.fault}); `dain doctor` checks it again")


def best_device() -> tuple[torch.device, list[str]]:
    """Also returns the cause and the cure for each GPU that does not work."""
    faults, speeds = [], {CPU: 1.0}
    if not gpus("cuda") and (unseen := cards.unseen_card()):
        faults.append(unseen)
    for device in sorted(gpus(), key=lambda device: not _is_preferred(device)):
        if is_nvidia(device):
            if not (fault := cards.missing_code(device.index) or cards.launch_failure(device.index)):
                return device, faults
        elif not (fault := (outcome := first_use(device)).fault):
            speeds[device] = _speed(outcome)
        if fault:
            faults.append(fault)
    return max(speeds, key=speeds.__getitem__), faults


def cpu_if_faster(name: torch.device) -> torch.device:
    """The device, or the CPU if that is faster. Raises InputError as `resolve_device` does."""
    device = resolve_device(name)
    return device if device == CPU or is_nvidia(device) or _speed(first_use(device)) > 1 else CPU


def _speed(outcome: trials.Outcome) -> float:
    """As a multiple of the CPU's."""
    return outcome.findings["cpu_seconds"] / outcome.findings["seconds"]


def _is_preferred(device: torch.device) -> bool:
    """Under torchrun each process tries its own card, since a trial leaves a context in the card's memory."""
    return (device.index or 0) == int(os.environ.get("LOCAL_RANK", _current_index(device.type)))

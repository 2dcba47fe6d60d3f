"""The device that a name stands for."""

import os
import warnings

import torch

from dain import cards
from dain.errors import InputError


def resolve_device(device: str | torch.device = "auto") -> torch.device:
    """`auto` is the first NVIDIA card that runs, or else Apple's GPU, or else the CPU. It warns of a card left idle.

    Any other name that cannot be used raises InputError.
    """
    if device == "auto":
        best, faults = best_device()
        for reason in faults:
            warnings.warn(f"running on {best}, because {reason}", RuntimeWarning, stacklevel=2)
        return best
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
    if (chosen.index or 0) >= (count := card_count()):
        cause = None if count else cards.unseen_card()
        raise InputError(f"there is no {chosen}: {cause or f'torch {torch.__version__} sees {count} GPUs'}")
    index = torch.cuda.current_device() if chosen.index is None else chosen.index
    if fault := cards.missing_code(index):
        raise InputError(fault)
    return torch.device("cuda", index)


def card_count() -> int:
    """The number of usable NVIDIA cards. torch's own count includes cards whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def best_device() -> tuple[torch.device, list[str]]:
    """Also returns the cause and the cure for each card that was passed over."""
    faults = []
    chosen = torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    if count := card_count():
        # Under torchrun each process tries its own card, since a trial leaves a context in the card's memory.
        preferred = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
        for index in sorted(range(count), key=lambda index: index != preferred):
            if not (fault := cards.missing_code(index) or cards.launch_failure(index)):
                chosen = torch.device("cuda", index)
                break
            faults.append(fault)
    elif fault := cards.unseen_card():
        faults.append(fault)
    return chosen, faults

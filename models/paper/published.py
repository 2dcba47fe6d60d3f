"""Fills the network from a state dict in the layout of the authors' best.pth."""

from collections.abc import Mapping

import torch
from torch import Tensor

from dain.models.paper.paper_dain import PaperDain


def load_published_state(model: PaperDain, state: Mapping[str, Tensor]) -> list[str]:
    """Copies `state` into `model`, and returns the keys of `state` that the model lacks.

    Raises ValueError, with the model unchanged, if an entry that affects the result is missing, or if any entry has
    the wrong shape or type.
    """
    own = model.state_dict()
    if missing := [key for key in own if key not in state and not _has_no_effect(key)]:
        listed = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
        raise ValueError(f"the checkpoint lacks {len(missing)} of the DAIN network's {len(own)} entries: {listed}")
    shared = {key: state[key] for key in own if key in state}
    for key, value in shared.items():
        _check_entry(key, value, own[key])
    model.load_state_dict({**own, **shared})
    return [str(key) for key in state if key not in own]


def _has_no_effect(key: str) -> bool:
    return key.endswith(".num_batches_tracked") or key.startswith("flownets.deconv2.")


def _check_entry(key: str, value: object, expected: Tensor) -> None:
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_meta or value.is_nested:
        raise ValueError(f"{key} is not a plain tensor")
    if value.shape != expected.shape:
        raise ValueError(f"{key} has shape {tuple(value.shape)}, but the DAIN network needs {tuple(expected.shape)}")
    if value.is_floating_point() != expected.is_floating_point():
        raise ValueError(f"{key} holds {value.dtype}, but the DAIN network needs {expected.dtype}")

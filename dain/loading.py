"""Models by name, and their weight files."""

import dataclasses
import hashlib
import os
import warnings
import zipfile
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dain.devices import resolve_device
from dain.errors import InputError
from dain.models import SIZES, Interpolator, Network, NetworkSize, Splat
from dain.storage import read_tensors, write_tensors

MODEL_NAMES = ("fast", "fine", "splat", "dain")
WEIGHTS_VERSION = 1
_WIDEST_BLOCK, _DEEPEST_BLOCK = 1024, 32


def load_model(
    name: str = "fast", device: str | torch.device = "cpu", weights: str | os.PathLike[str] | None = None
) -> Interpolator:
    """A model in eval mode, with the shipped weights or with those in the file `weights`.

    A file from `dain train` states its own size, so `fast` and `fine` both take either. Parameters are frozen:
    call `requires_grad_()` to train them. Raises InputError for an unknown name, device or file.
    """
    if name not in MODEL_NAMES:
        raise InputError(f"unknown model {name!r}; choose from {', '.join(MODEL_NAMES)}")
    target = resolve_device(device)
    if weights is not None:
        model = _read_model(name, Path(weights))
    elif name == "dain":
        raise InputError(
            "model dain ships without weights: pass --weights with the paper's best.pth, "
            "or with a file from `dain train --model dain`"
        )
    else:
        shipped = resources.files("dain.weights") / f"{'fast' if name == 'splat' else name}.safetensors"
        if not shipped.is_file():
            raise InputError(f"this install has no weights for {name}: pass --weights with a file from `dain train`")
        with resources.as_file(shipped) as path:
            model = _read_model(name, path)
    return model.to(target).eval().requires_grad_(False)


def new_model(name: str) -> Interpolator:
    """An untrained model."""
    if name == "dain":
        from dain.models.paper import PaperDain

        return PaperDain()
    return Network(SIZES[name])


def save_weights(model: Interpolator, path: Path, training: dict[str, Any] | None = None) -> None:
    state = model.state_dict()
    record = {**describe_model(model), "sha256": _digest(state), "training": training}
    write_tensors(path, "weights", WEIGHTS_VERSION, state, record)


def describe_model(model: Interpolator) -> dict[str, Any]:
    """What model_from_state needs to build this model again."""
    if isinstance(model, Network):
        return {"architecture": "network", "size": dataclasses.asdict(model.size)}
    return {"architecture": "paper"}


def model_from_state(record: Mapping[str, Any], state: Mapping[str, Tensor], path: Path) -> Interpolator:
    try:
        # Building a model draws random numbers, which loading one must not take from the caller.
        with torch.random.fork_rng(devices=[]):
            model = new_model("dain") if record["architecture"] == "paper" else Network(_size(record["size"]))
        model.load_state_dict(state)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} does not hold the network that it describes ({cause})") from error
    return model


def _size(blocks: Mapping[str, list[int]]) -> NetworkSize:
    for name, (width, pairs) in blocks.items():
        if not (0 < width <= _WIDEST_BLOCK and 0 <= pairs <= _DEEPEST_BLOCK):
            raise ValueError(f"block {name} has width {width} and {pairs} pairs")
    return NetworkSize(**{name: (width, pairs) for name, (width, pairs) in blocks.items()})


def _digest(state: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key in sorted(state):
        digest.update(state[key].detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def _read_model(name: str, path: Path) -> Interpolator:
    if _is_torch_file(path):
        if name != "dain":
            raise InputError(f"{path} is a PyTorch checkpoint; only --model dain reads those, {name} needs safetensors")
        model = _read_published_checkpoint(path)
    else:
        state, record = read_tensors(path, "weights", WEIGHTS_VERSION)
        if record.get("sha256") != _digest(state):
            raise InputError(f"{path} is damaged: its weights do not match its checksum")
        model = model_from_state(record, state, path)
        if isinstance(model, Network) == (name == "dain"):
            held = "fast or fine" if name == "dain" else "dain"
            raise InputError(f"{path} holds weights for model {held}, not for {name}")
    for key, tensor in model.state_dict().items():
        if not tensor.isfinite().all():
            raise InputError(f"{path} is damaged: {key} holds NaN or infinity")
    return Splat(model.motion) if name == "splat" and isinstance(model, Network) else model


def _is_torch_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError:
        return False  # read_tensors says why.
    # Safetensors has its JSON header after an 8-byte length. Older torch.save files are bare pickles.
    return not start.endswith(b"{") and (start.startswith(b"\x80") or zipfile.is_zipfile(path))


def _read_published_checkpoint(path: Path) -> Interpolator:
    from dain.models.paper import PaperDain, load_published_state

    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{path} is damaged, or holds more than tensors ({type(error).__name__})") from error
    if not isinstance(state, Mapping):
        raise InputError(f"{path} holds a {type(state).__name__}, not a state dict")
    model = PaperDain()
    try:
        extra = load_published_state(model, state)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if extra:
        warnings.warn(f"{path} has {len(extra)} keys that the network lacks: {', '.join(extra[:5])}", stacklevel=2)
    return model

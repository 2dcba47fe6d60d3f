"""Models by name, and their weight files."""

import hashlib
import os
import warnings
import zipfile
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dain.devices import resolve_device
from dain.errors import InputError
from dain.migrations import WEIGHTS
from dain.models import Interpolator
from dain.models.registry import ARCHITECTURES, MODELS, Architecture, ModelEntry, architecture_of, trainable_names
from dain.old_torch_files import read_old_torch_file
from dain.storage import check_size, read_tensors, write_tensors

MODEL_NAMES = MODELS.keys()  # A live view, so it includes models that are registered later.


def load_model(
    name: str = "fast", device: str | torch.device = "cpu", weights: str | os.PathLike[str] | None = None
) -> Interpolator:
    """A float32 model in eval mode, with the shipped weights or with those in the file `weights`.

    A file from `dain train` states its own size, so `fast` and `fine` both take either. Parameters are frozen:
    call `requires_grad_()` to train them. Raises InputError for an unknown name, device or file.
    """
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}; choose from {', '.join(MODELS)}")
    entry, target = MODELS[name], resolve_device(device)
    if weights is not None:
        model = _read_model(entry, Path(weights))
    elif entry.shipped is None:
        published = f"{entry.published}, or with " if entry.published else ""
        raise InputError(
            f"model {name} ships without weights: pass --weights with {published}"
            f"a file from `dain train --model {name}`"
        )
    else:
        shipped = resources.files("dain.weights") / entry.shipped
        if not shipped.is_file():
            raise InputError(f"this install has no weights for {name}: pass --weights with a file from `dain train`")
        with resources.as_file(shipped) as path:
            model = _read_model(entry, path)
    return entry.derive(model).to(target).eval().requires_grad_(False)


def new_model(name: str) -> Interpolator:
    """An untrained model."""
    entry = MODELS[name]
    assert entry.description is not None
    return entry.architecture.build(entry.description)


def with_all_stages(model: Interpolator) -> Interpolator:
    """A copy that has every optional stage. New layers are random, and an old layer ignores its new inputs."""
    architecture = architecture_of(model)
    grown = architecture.build(architecture.complete(architecture.describe(model)))
    targets = grown.state_dict()
    for key, tensor in model.state_dict().items():
        targets[key].zero_()[tuple(map(slice, tensor.shape))] = tensor
    return grown


def save_weights(model: Interpolator, path: Path, training: dict[str, Any] | None = None, half: bool = False) -> None:
    state = {key: t.half() if half and t.is_floating_point() else t for key, t in model.state_dict().items()}
    record = {**describe_model(model), "sha256": _digest(state), "training": training}
    write_tensors(path, WEIGHTS, state, record)


def describe_model(model: Interpolator) -> dict[str, Any]:
    """What model_from_state needs to build this model again."""
    architecture = architecture_of(model)
    return {"architecture": architecture.name, **architecture.describe(model)}


class _AllocationLimit(TorchFunctionMode):
    """Stops a model's constructor once its layers ask for far more weights than a file holds.

    Layers get their memory from torch.empty, and use none of it until they fill it. Building on the meta device
    first would show the same, but takes seconds of imports.
    """

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._held = sum(tensor.numel() for tensor in state.values())
        self._allocated = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.empty:
            self._allocated += result.numel()
            if self._allocated > 2 * self._held:
                raise ValueError(f"its {self._held} weights are too few")
        return result


def model_from_state(record: Mapping[str, Any], state: Mapping[str, Tensor], path: Path) -> Interpolator:
    name = str(record.get("architecture"))
    if name not in ARCHITECTURES:
        raise InputError(f"{path} holds the unknown architecture {name!r}; this dain has {', '.join(ARCHITECTURES)}")
    try:
        # Building a model draws random numbers, which loading one must not take from the caller.
        with torch.random.fork_rng(devices=[]), _AllocationLimit(state):
            model = ARCHITECTURES[name].build(record)
        model.load_state_dict(state)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} does not hold the network that it describes ({cause})") from error
    return model


def _digest(state: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key in sorted(state):
        digest.update(state[key].detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def _read_model(entry: ModelEntry, path: Path) -> Interpolator:
    if _is_torch_file(path):
        model = _read_torch_file(entry, path)
    else:
        state, record = read_tensors(path, WEIGHTS)
        if record.get("sha256") != _digest(state):
            raise InputError(f"{path} is damaged: its weights do not match its checksum")
        model = model_from_state(record, state, path)
        if (held := architecture_of(model)) is not entry.architecture:
            raise InputError(f"{path} holds weights for model {_names_of(held)}, not for {entry.name}")
    for key, tensor in model.state_dict().items():
        if not tensor.isfinite().all():
            raise InputError(f"{path} is damaged: {key} holds NaN or infinity")
    return model


def _names_of(*architectures: Architecture) -> str:
    return " or ".join(name for name in trainable_names() if MODELS[name].architecture in architectures)


def _is_torch_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError:
        return False  # read_tensors says why.
    # Safetensors has its JSON header after an 8-byte length. Older torch.save files are bare pickles.
    return not start.endswith(b"{") and (start.startswith(b"\x80") or zipfile.is_zipfile(path))


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _load_as_data(path: Path) -> object:
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    return read_old_torch_file(path.read_bytes())


def _read_torch_file(entry: ModelEntry, path: Path) -> Interpolator:
    load_state = entry.architecture.load_torch_state
    if load_state is None:
        readers = _names_of(*(each for each in ARCHITECTURES.values() if each.load_torch_state))
        raise InputError(
            f"{path} is a PyTorch checkpoint; only --model {readers} reads those, {entry.name} needs safetensors"
        )
    try:
        check_size(path, _unpacked_size(path), WEIGHTS)
        state = _load_as_data(path)
    except InputError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{path} is damaged, or holds more than tensors ({type(error).__name__})") from error
    if not isinstance(state, Mapping):
        raise InputError(f"{path} holds a {type(state).__name__}, not a state dict")
    model = new_model(entry.name)
    try:
        extra = load_state(model, state)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if extra:
        warnings.warn(f"{path} has {len(extra)} keys that the network lacks: {', '.join(extra[:5])}", stacklevel=2)
    return model

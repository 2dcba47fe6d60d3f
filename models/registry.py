"""Every architecture that a weight file may name, and every model that a user may."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from dain.models.base import Interpolator
from dain.models.network.config import SIZES, NetworkSize
from dain.models.network.model import Network, Splat
from dain.models.paper import PaperDain, load_published_state

Record = Mapping[str, Any]  # JSON, as a weight file stores it


@dataclass(frozen=True)
class Architecture:
    """A class of model, whose `stream()` is how video runs through it."""

    name: str
    kind: type[Interpolator]
    build: Callable[[Record], Interpolator]  # with random weights
    describe: Callable[[Any], Record] = lambda _: {}  # what `build` needs to make this one again
    # "pixels" compares the result with the truth. "stages" also looks inside a Network.
    loss: Literal["pixels", "stages"] = "pixels"
    # The same description with every optional stage.
    complete: Callable[[Record], Record] = lambda record: record
    # Loads a state dict that torch.save wrote, and returns the keys that were left over.
    load_torch_state: Callable[[Any, Mapping[str, Any]], list[str]] | None = None


@dataclass(frozen=True)
class ModelEntry:
    name: str
    architecture: Architecture
    description: Record | None = dataclasses.field(default_factory=dict)  # None if it cannot be trained
    shipped: str | None = None  # its file in weights/
    published: str | None = None  # what else users may pass as its weights
    derive: Callable[[Any], Interpolator] = lambda model: model  # from the model that the weights hold
    is_heavy: bool = False  # trains in smaller batches and steps


ARCHITECTURES: dict[str, Architecture] = {}
MODELS: dict[str, ModelEntry] = {}


def register(entry: ModelEntry) -> None:
    architecture = entry.architecture
    if entry.name in MODELS or ARCHITECTURES.setdefault(architecture.name, architecture) is not architecture:
        raise ValueError(f"model {entry.name} or architecture {architecture.name} is registered already")
    MODELS[entry.name] = entry


def trainable_names() -> list[str]:
    return [name for name, entry in MODELS.items() if entry.description is not None]


def architecture_of(model: Interpolator) -> Architecture:
    """That of the model's class, or of its nearest registered base."""
    by_kind = {architecture.kind: architecture for architecture in ARCHITECTURES.values()}
    for kind in type(model).__mro__:
        if kind in by_kind:
            return by_kind[kind]
    raise ValueError(f"{type(model).__name__} is no registered architecture: see dain.models.register")


def _describe_size(size: NetworkSize) -> Record:
    return {"size": dataclasses.asdict(size)}


_NETWORK = Architecture(
    "network",
    Network,
    build=lambda record: Network(NetworkSize.from_record(record["size"])),
    describe=lambda network: _describe_size(network.size),
    loss="stages",
    complete=lambda record: _describe_size(NetworkSize.from_record(record["size"]).with_all_stages()),
)
_PAPER = Architecture("paper", PaperDain, build=lambda _: PaperDain(), load_torch_state=load_published_state)

for _name, _size in SIZES.items():
    register(ModelEntry(_name, _NETWORK, _describe_size(_size.with_all_stages()), shipped=f"{_name}.safetensors"))
register(ModelEntry("splat", _NETWORK, None, shipped="fast.safetensors", derive=lambda network: Splat(network.motion)))
register(ModelEntry("dain", _PAPER, published="the paper's best.pth", is_heavy=True))

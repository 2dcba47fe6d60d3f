"""A run's folder: the weights for users, and a checkpoint with all that resuming needs."""

import dataclasses
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from dain.errors import InputError
from dain.loading import describe_model, model_from_state, save_weights
from dain.migrations import CHECKPOINT
from dain.models import Interpolator
from dain.storage import read_tensors, write_tensors
from dain.training.data.clips import Clip
from dain.training.recipe import Recipe

CHECKPOINT_NAME = "checkpoint.safetensors"
WEIGHTS_NAME = "model.safetensors"


@dataclass
class Checkpoint:
    settings: Recipe
    model: Interpolator
    optimizer_state: dict[str, Tensor]
    footage: str  # from footage_digest
    processes: int
    step: int = 0
    seconds: float = 0.0  # spent on steps
    half: bool = False  # whether the weights for users are float16

    @property
    def progress(self) -> float:
        if self.settings.steps is not None:
            return self.step / self.settings.steps
        assert self.settings.minutes is not None
        return min(1, self.seconds / 60 / self.settings.minutes)

    def save(self, folder: Path) -> None:
        tensors = {f"model.{key}": value for key, value in self.model.state_dict().items()}
        tensors |= {f"optimizer.{key}": value for key, value in self.optimizer_state.items()}
        run = {"settings": dataclasses.asdict(self.settings), "step": self.step, "seconds": self.seconds}
        record = {
            **run,
            **describe_model(self.model),
            "footage": self.footage,
            "processes": self.processes,
            "half": self.half,
        }
        # The weights go first: a checkpoint that says "finished" must never lie beside older weights.
        save_weights(self.model, folder / WEIGHTS_NAME, run, self.half)
        write_tensors(folder / CHECKPOINT_NAME, CHECKPOINT, tensors, record)

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        path = folder / CHECKPOINT_NAME
        tensors, record = read_tensors(path, CHECKPOINT)

        def section(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}

        model = model_from_state(record, section("model."), path)
        try:
            facts = {key: record[key] for key in ("footage", "processes", "step", "seconds", "half")}
            return cls(Recipe(**record["settings"]), model, section("optimizer."), **facts)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error})") from error


def footage_digest(clips: Sequence[Clip], pictures: Sequence[Path] = ()) -> str:
    """A hash that changes if footage is added, removed or recut, but not if its folder moves."""
    facts = [(clip.path.name, clip.start, clip.stop, clip.width, clip.height) for clip in clips]
    return hashlib.sha256(repr([*facts, *(picture.name for picture in pictures)]).encode()).hexdigest()

"""The formats of weights and checkpoints, and the steps that bring an older file's record up to date.

Nothing else knows of older releases. When older code could misread a new file, add a step: that raises the version.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Record = dict[str, Any]  # the JSON that a file stores beside its tensors


@dataclass(frozen=True)
class FileFormat:
    kind: str
    max_gigabytes: int
    steps: Mapping[int, Callable[[Record], Record]]  # Each makes its version from the one before.

    @property
    def version(self) -> int:
        return max(self.steps)

    def migrate(self, record: Record) -> Record:
        for version in range(record["version"] + 1, self.version + 1):
            record = self.steps[version](record) | {"version": version}
        return record


def _unchanged(record: Record) -> Record:
    """For a version that only adds optional stages: those that a file does not name are off."""
    return record


def _add_later_settings(record: Record) -> Record:
    """Gives each setting the value that a run had before the setting existed."""
    implied = {"flow_guidance": 1.0, "overlay_weight": 0.02, "perceptual_weight": 0.0, "part_rates": {}}
    return record | {"settings": implied | record["settings"], "half": False}


def _drop_choice_of_loss(record: Record) -> Record:
    """Every run now uses the aligned loss."""
    return record | {"settings": {name: value for name, value in record["settings"].items() if name != "aligned"}}


WEIGHTS = FileFormat("weights", max_gigabytes=1, steps={2: _unchanged, 3: _unchanged})
# A checkpoint also holds up to two numbers of the optimiser for each weight.
CHECKPOINT = FileFormat("checkpoint", max_gigabytes=3, steps={2: _add_later_settings, 3: _drop_choice_of_loss})

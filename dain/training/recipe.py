"""Everything that decides the course of a run. A checkpoint stores it, and a resumed run must agree with it."""

import math
from dataclasses import dataclass

from dain.errors import InputError

TRAINABLE_MODELS = ("fast", "fine", "dain")
# The loss on known flow gets training started, and then holds the picture back. So it fades to this weight.
LASTING_GUIDANCE = 0.15


@dataclass(frozen=True)
class Recipe:
    model: str
    steps: int | None  # Exactly one of steps and minutes is set.
    minutes: float | None
    batch_size: int  # for each process
    crop: int
    learning_rate: float
    real_share: float
    sharpness_weight: float = 0.015
    pool_gigabytes: float = 4.0
    seed: int = 0
    flow_guidance: float = 1.0  # Checkpoints that lack it started at 1.
    overlay_weight: float = 0.02  # Checkpoints that lack it used 0.02.

    def __post_init__(self) -> None:
        if self.model not in TRAINABLE_MODELS:
            raise InputError(f"cannot train {self.model!r}; choose from {', '.join(TRAINABLE_MODELS)}")
        for name in ("steps", "minutes", "batch_size", "learning_rate", "pool_gigabytes"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if self.crop % 32 or not 32 <= self.crop <= 1024:
            raise InputError(f"--crop must be a multiple of 32 from 32 to 1024, not {self.crop}")
        for name in ("real_share", "sharpness_weight", "flow_guidance", "overlay_weight"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"--{name.replace('_', '-')} must be from 0 to 1, not {getattr(self, name)}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")

    @property
    def real_per_batch(self) -> int:
        return round(self.batch_size * self.real_share)

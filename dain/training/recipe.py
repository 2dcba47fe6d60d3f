"""Everything that decides the course of a run. A checkpoint stores it, and a resumed run must agree with it."""

import math
from dataclasses import dataclass, field

from dain.errors import InputError
from dain.models.registry import MODELS, trainable_names

# The loss on known flow gets training started, and then holds the picture back. So it fades to this weight.
LASTING_GUIDANCE = 0.15
OVERLAY_WEIGHT, PERCEPTUAL_WEIGHT = 0.2, 0.05
MAX_BATCH_SIZE = 4096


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
    flow_guidance: float = 1.0
    overlay_weight: float = OVERLAY_WEIGHT
    perceptual_weight: float = 0.0
    keep_motion: bool = False  # Only the rendering stage learns.
    part_rates: dict[str, float] = field(default_factory=dict)  # Shares of the rate, by the start of a weight's name.

    def __post_init__(self) -> None:
        if self.model not in trainable_names():
            raise InputError(f"cannot train {self.model!r}; choose from {', '.join(trainable_names())}")
        for name in ("steps", "minutes", "batch_size", "learning_rate", "pool_gigabytes"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if self.batch_size > MAX_BATCH_SIZE:
            raise InputError(f"--batch-size must be at most {MAX_BATCH_SIZE}, not {self.batch_size}")
        if self.crop % 32 or not 32 <= self.crop <= 1024:
            raise InputError(f"--crop must be a multiple of 32 from 32 to 1024, not {self.crop}")
        for name in ("real_share", "sharpness_weight", "flow_guidance", "overlay_weight", "perceptual_weight"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"--{name.replace('_', '-')} must be from 0 to 1, not {getattr(self, name)}")
        if self.keep_motion and MODELS[self.model].architecture.loss != "stages":
            raise InputError(f"--keep-motion is not for --model {self.model}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")

    @property
    def real_per_batch(self) -> int:
        return round(self.batch_size * self.real_share)


def default_recipe(model: str, fine_tuning: bool, on_cpu: bool) -> Recipe:
    is_heavy = model in MODELS and MODELS[model].is_heavy
    has_stages = model in MODELS and MODELS[model].architecture.loss == "stages"
    return Recipe(
        model=model,
        steps=None,
        minutes=3.0 if fine_tuning else 10.0,
        batch_size=4 if on_cpu or is_heavy else 16,
        crop=128 if on_cpu else 256,
        learning_rate=1e-4 if fine_tuning or is_heavy else 6e-4,
        real_share=0.75 if fine_tuning else 0.25,
        flow_guidance=LASTING_GUIDANCE if fine_tuning else 1.0,
        perceptual_weight=PERCEPTUAL_WEIGHT if has_stages else 0.0,
    )

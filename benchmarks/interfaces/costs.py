"""What a piece of work costs, and what the benchmark holds of each row."""

import dataclasses
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

if TYPE_CHECKING:
    from .bench import Bench


Size = tuple[int, int]
UHD, FULL_HD, QUARTER_HD, GENERATED = (3840, 2160), (1920, 1080), (960, 540), (832, 480)


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    core_seconds: float = 0

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds - other.seconds, self.core_seconds - other.core_seconds)

    def __mul__(self, scale: float) -> "Cost":
        return Cost(*(scale * value for value in dataclasses.astuple(self)))


def _so_far() -> Cost:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    times = os.times()
    return Cost(time.perf_counter(), time.process_time() + times.children_user + times.children_system)


def cost_of(work: Callable[[], object]) -> Cost:
    started = _so_far()
    work()
    return _so_far() - started


class Parts(NamedTuple):
    """Each was timed alone. For frames in memory, `input` and `output` are plain copies to and from the device."""

    input: Cost = Cost()
    network: Cost = Cost()
    output: Cost = Cost()


class Case(NamedTuple):
    """One row on one input. `parts` is called after `run`."""

    run: Callable[[], object]
    parts: Callable[[], Parts]


class Row(NamedTuple):
    name: str
    case: Callable[["Bench", int], Case]  # For an input of so many frames.
    # The large input on a GPU. A slow encoder needs far less of it than raw frames do.
    frames: int
    size: Size = FULL_HD
    warms_up: bool = False  # Whether it has a start of its own that only the first run pays for.

"""Times several works in turn, here or in another tree of this project, such as an earlier release.

As a script it is that other tree's process, so it uses only dain's documented interface.
"""

import contextlib
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

import dain
from dain.models import Interpolator

Name = TypeVar("Name")
Timer = Callable[[], float]  # It does a work, and returns the milliseconds that this took.


def timer(work: Callable[[], object], device: torch.device) -> Timer:
    repeats, wait = 12 if device.type == "cuda" else 1, torch.get_device_module(device).synchronize

    def milliseconds() -> float:
        wait()
        started = time.perf_counter()
        for _ in range(repeats):
            work()
        wait()
        return (time.perf_counter() - started) / repeats * 1000

    return milliseconds


def take_turns(timers: Mapping[Name, Timer], rounds: int) -> dict[Name, float]:
    """Medians over rounds that take the works in turn, so that a busy moment hits them all alike.

    The order changes, as a work that follows one which frees much memory may run slower. One more round warms up.
    """
    times: dict[Name, list[float]] = {name: [] for name in timers}
    chance = random.Random(0)
    for _ in range(1 + rounds):
        for name in chance.sample(list(timers), len(timers)):
            times[name].append(timers[name]())
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def next_pair(
    model: Interpolator, frames: Sequence[Tensor], factor: int = 2, scale: float = 1.0, precision: str | None = None
) -> Callable[[], None]:
    """The work for one more source frame, with curves where the model has them. The frames play to and fro."""
    stream = model.stream(scale=scale, curves=model.has_curves, precision=precision)
    upcoming = itertools.cycle([*frames, *frames[-2:0:-1]])
    for _ in range(3):
        stream.push(next(upcoming))

    def work() -> None:
        stream.push(next(upcoming))
        for step in range(1, factor):
            if model.has_curves:
                stream.render_curved(step / factor, 1.0, 1.0)
            else:
                stream.render(step / factor)

    return work


@contextlib.contextmanager
def other_tree(root: Path, device: torch.device) -> Iterator[Callable[[Sequence[Tensor]], Timer]]:
    """Gives a function from frames to a timer of that tree's `fast` on them."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root.resolve()), *sys.path[1:]])}
    command, pipe = [sys.executable, __file__, str(device)], subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process,
    ):
        paths = (Path(folder, f"{number}.pt") for number in itertools.count())

        def ask(path: Path) -> float:
            assert process.stdout is not None
            print(path, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        def on(frames: Sequence[Tensor]) -> Timer:
            torch.save([(255 * frame).round().byte() for frame in frames], path := next(paths))
            return lambda: ask(path)

        yield on


def _serve(device: torch.device) -> None:
    model, timers = dain.load_model("fast", device), {}
    for path in map(str.strip, sys.stdin):
        if path not in timers:
            timers[path] = timer(next_pair(model, [frame / 255 for frame in torch.load(path)]), device)
        print(timers[path](), flush=True)


if __name__ == "__main__":
    _serve(torch.device(sys.argv[1]))

"""Draws and scores the scenes that the command line asks for, in several processes."""

import argparse
import itertools
import multiprocessing
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from typing import Any

import cv2
import numpy as np
import torch

import dain
from dain.devices import resolve_device

from . import draw
from .compression import CODECS
from .methods import Method, Trial, rife, through_api
from .scene import FRAMES

Record = dict[str, Any]  # One scene's description and scores, as --json writes it.


class Runner:
    """Each worker process makes one, so that it loads the models once."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, device = arguments, resolve_device(arguments.device)
        if arguments.workers > 1:
            torch.set_num_threads(1)
            cv2.setNumThreads(1)
        models = {name: dain.load_model(name, device, arguments.weights) for name in arguments.models}
        self.methods: dict[str, Method] = {name: through_api(model) for name, model in models.items()}
        if arguments.rife:
            self.methods["RIFE 4.6"] = rife(arguments.rife, device)

    def run(self, kind: str, seed: int) -> Record:
        arguments, random = self.arguments, np.random.default_rng([seed, zlib.crc32(kind.encode()), 1])
        height = arguments.sizes[seed % len(arguments.sizes)]
        scene = draw(kind, height, seed, arguments.textures)
        frames = CODECS[arguments.codec](scene.frames(), random.uniform())
        steps = random.integers(1, arguments.factor, FRAMES - 1).tolist()
        trial = Trial(scene, [pair + Fraction(step, arguments.factor) for pair, step in enumerate(steps)], frames)
        made = {name: trial.run(method) for name, method in self.methods.items()}
        if arguments.pictures:
            columns = [*made.values(), [moment.picture for moment in trial.moments]]
            sheet = np.hstack([np.vstack(column) for column in columns])
            cv2.imwrite(str(arguments.pictures / f"{kind}-{seed}.png"), sheet[..., ::-1])
        torch.cuda.empty_cache()  # The workers share one card.
        about = {"kind": kind, "seed": seed, "height": height, "description": scene.description}
        scores = {name: trial.score(new) for name, new in made.items()}
        return about | {"times": [float(time) for time in trial.times], "scores": scores}


_runner: Runner


def _start(arguments: argparse.Namespace) -> None:
    global _runner
    _runner = Runner(arguments)


def _run(task: tuple[str, int]) -> Record:
    return _runner.run(*task)


def run_all(arguments: argparse.Namespace) -> Iterator[Record]:
    """Kind by kind, and each kind's scenes in the order of their seeds."""
    tasks = itertools.product(arguments.kinds, range(arguments.seed, arguments.seed + arguments.count))
    if arguments.workers == 1:
        yield from itertools.starmap(Runner(arguments).run, tasks)
        return
    with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn"), _start, (arguments,)) as pool:
        yield from pool.map(_run, tasks)

"""Runs interpolators on a scene, and scores their new frames."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import lcm
from pathlib import Path
from typing import Any

import numpy as np
import torch

import dain
from benchmarks.peers import trained_rife

from .measures import HELD
from .scene import Measures, Moment, Scene
from .textures import Frame

# From source frames, rising times and whether paths may curve, to the pictures at those times.
Method = Callable[[Sequence[Frame], Sequence[Fraction], bool], list[Frame]]


def through_api(model: dain.Interpolator, **options: Any) -> Method:
    """Takes the options of `dain.interpolate_frames`."""

    def method(frames: Sequence[Frame], times: Sequence[Fraction], curves: bool) -> list[Frame]:
        factor = lcm(*(time.denominator for time in times))
        made = dain.interpolate_frames(frames, factor=factor, input_fps=24, model=model, curves=curves, **options)
        return [frame.pixels for frame in made if frame.time * 24 in times]

    return method


def rife(weights: Path, device: torch.device) -> Method:
    """RIFE sees each pair alone, and looks for no cuts."""
    between = trained_rife(weights, device)
    return lambda frames, times, curves: [between(frames[int(t)], frames[int(t) + 1], float(t % 1)) for t in times]


class Trial:
    """A scene's source frames, perhaps compressed, and the times at which methods are scored on it."""

    def __init__(self, scene: Scene, times: Sequence[Fraction], frames: Sequence[Frame] | None = None) -> None:
        self.scene, self.times, self.frames = scene, times, frames or scene.frames()
        self.moments: list[Moment] = [scene.at(float(time)) for time in times]

    def run(self, method: Method) -> list[Frame]:
        return method(self.frames, self.times, self.scene.is_smooth)

    def score(self, made: Sequence[Frame]) -> list[Measures]:
        """A new frame that copies the frame before it was held, which is what a pair taken for a cut gives."""
        return [
            moment.score(new) | {HELD: 100.0 * np.array_equal(new, self.frames[int(time)])}
            for time, moment, new in zip(self.times, self.moments, made, strict=True)
        ]

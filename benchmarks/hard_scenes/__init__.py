"""Scenes that interpolators get wrong, drawn from a seed, with a true picture for any time.

    scene = draw("ball", height=144, seed=3)
    frames = scene.frames()
    measures = scene.at(1.5).score(new_frame)  # The frame halfway between frames[1] and frames[2].

This shares no code with the scenes that the models are trained on, so a mistake in one cannot hide in the other.
"""

import zlib
from pathlib import Path

import numpy as np

from .kinds import KINDS
from .scene import Scene, Stage
from .textures import Textures

__all__ = ["KINDS", "Scene", "draw"]


def draw(kind: str, height: int = 360, seed: int = 0, textures: Path | None = None) -> Scene:
    """A 16:9 scene of one of `KINDS`. Without a folder of pictures, its textures are generated."""
    random = np.random.default_rng([seed, zlib.crc32(kind.encode())])
    return KINDS[kind](Stage(2 * round(height * 8 / 9), height, random, Textures(textures)))

"""What a scene is, and what each kind of scene is drawn with. Time counts source frames, and points are (x, y)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .textures import Frame, Textures

FRAMES = 5
MIDDLE = (FRAMES - 1) / 2

Measures = dict[str, float]


class Moment(NamedTuple):
    """The true picture at one time, and the measures of a new frame that is meant to show it."""

    picture: Frame
    score: Callable[[Frame], Measures]


class Scene(NamedTuple):
    description: str
    at: Callable[[float], Moment]
    # False where motion turns sharply at each frame. The truth then follows straight paths, and so should a method.
    is_smooth: bool = True

    def frames(self) -> list[Frame]:
        return [self.at(time).picture for time in range(FRAMES)]


@dataclass
class Stage:
    width: int
    height: int
    random: np.random.Generator
    textures: Textures

    @property
    def size(self) -> np.ndarray:
        return np.array([self.width, self.height])

    @property
    def scale(self) -> float:
        """Lengths that grow with the frame are stated for 360p."""
        return self.height / 360

    def between(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def sign(self) -> int:
        return int(self.random.choice([-1, 1]))

    def velocity(self, slowest: float, fastest: float) -> np.ndarray:
        """Pixels a frame. Half of all velocities lie along an axis, as pans and scrolls often do."""
        angle = self.between(0, 2 * np.pi) if self.random.integers(2) else self.random.integers(4) * np.pi / 2
        return self.between(slowest, fastest) * np.array([np.cos(angle), np.sin(angle)])

    def span(self, velocity: np.ndarray) -> tuple[int, int]:
        """The width and height of a layer that fills every frame while it moves at this velocity."""
        width, height = self.size + 2 * np.ceil(np.abs(velocity) * MIDDLE).astype(int) + 8
        return int(width), int(height)

    def texture(self, width: int, height: int) -> Frame:
        """At 4K, pictures are enlarged up to four times, as real footage of that size is seldom sharp."""
        return self.textures.collage(width, height, self.between(1, max(1.3, self.height / 540)), self.random)

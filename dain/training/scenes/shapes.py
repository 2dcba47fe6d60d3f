"""Outlines for the layers of generated scenes, drawn once when a run starts."""

import enum
import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from dain.training.scenes.drawing import (
    Canvas,
    blob,
    disc,
    draw_each,
    letters,
    log_uniform,
    polygon,
    stroke,
    text,
    thickened,
)

JOINTS_AT = 0.6  # A torso lies along x. Its shoulders and hips are this many limb lengths from its centre.


class Kind(enum.IntEnum):
    BACKGROUND = 0
    BODY = 1
    TORSO = 2
    UPPER_LIMB = 3
    LOWER_LIMB = 4
    STRANDS = 5
    SWARM = 6
    OBJECT = 7


def limb_length(build: Tensor, size: int) -> Tensor:
    """In texels. `build` runs from 0 to 1 over the shapes of a kind, so that a figure can choose parts that fit."""
    return 0.075 * size * (math.log(4) * build).exp()


def draw_shapes(count: int, size: int, seed: int) -> Canvas:
    """(kinds,count,2,size,size): each shape's opacity, and the lines that it has in a drawing."""
    limbs = limb_length(torch.arange(count) / count, size).tolist()

    def paint(shape: Canvas, random: Generator, index: int) -> None:
        cover, lines = shape
        _PAINTERS[Kind(index // count)](cover, random, limbs[index % count])
        _ink(lines, cover, random)

    shapes = draw_each(np.zeros((len(Kind) * count, 2, size, size), np.uint8), paint, seed)
    return shapes.reshape(len(Kind), count, 2, size, size)


def _ink(lines: Canvas, cover: Canvas, random: Generator) -> None:
    size, width = len(cover), random.choice([1, 1, 2, 3])
    for _ in range(random.integers(0, 10)):
        start = size / 2 + random.normal(size=2) * size / 6
        stroke(lines, random, start, log_uniform(random, 0.03, 0.6) * size, width, random.choice([0, 0.1, 0.4]))
    np.maximum(lines, thickened(255 - cover, int(width) + 1), out=lines)


def _centre(canvas: Canvas) -> np.ndarray:
    return np.full(2, len(canvas) / 2)


def _background(canvas: Canvas, random: Generator, limb: float) -> None:
    canvas[:] = 255


def _body(canvas: Canvas, random: Generator, limb: float) -> None:
    centre, radius = _centre(canvas), log_uniform(random, 0.07, 0.36) * len(canvas)
    blob(canvas, random, centre, radius)
    for _ in range(random.integers(0, 4)):
        stroke(canvas, random, centre, radius * random.uniform(1, 2.2), radius * random.uniform(0.1, 0.5), 0.15)
    if random.random() < 0.25:
        blob(canvas, random, centre + random.normal(size=2) * radius / 3, radius * random.uniform(0.15, 0.5), 0)


def _bone(canvas: Canvas, start: np.ndarray, length: float, radii: np.ndarray) -> np.ndarray:
    """A rounded bar along x, with these radii at even steps. Returns its far end."""
    places = start + np.linspace(0, length, len(radii))[:, None] * [1, 0]
    sideways = radii[:, None] * [0, 1]
    polygon(canvas, np.vstack([places + sideways, (places - sideways)[::-1]]))
    disc(canvas, places[0], radii[0])
    disc(canvas, places[-1], radii[-1])
    return places[-1]


def _torso(canvas: Canvas, random: Generator, limb: float) -> None:
    shoulders = _centre(canvas) - [JOINTS_AT * limb, 0]
    _bone(canvas, shoulders, 2 * JOINTS_AT * limb, limb * random.uniform(0.25, 0.5) * random.uniform(0.8, 1.1, 4))
    blob(canvas, random, shoulders - [0.55 * limb, 0], limb * random.uniform(0.22, 0.38))


def _upper_limb(canvas: Canvas, random: Generator, limb: float) -> None:
    """Starts at the centre, which is the joint that it turns about."""
    radii = limb * log_uniform(random, 0.09, 0.26) * np.linspace(1, 0.75, 4) * random.uniform(0.85, 1.15, 4)
    _bone(canvas, _centre(canvas), limb, radii)


def _lower_limb(canvas: Canvas, random: Generator, limb: float) -> None:
    """It ends in fingers, a shoe or a club."""
    radii = limb * log_uniform(random, 0.07, 0.2) * np.linspace(1, 0.6, 4) * random.uniform(0.85, 1.15, 4)
    tip, kind = _bone(canvas, _centre(canvas), limb, radii), random.random()
    blob(canvas, random, tip, radii[0] * random.uniform(0.7, 1.4))
    for _ in range(random.integers(2, 6) if kind < 0.45 else 0):
        stroke(canvas, random, tip, radii[0] * random.uniform(1.5, 3), radii[0] / 2.5, 0.1)
    if kind > 0.85:
        stroke(canvas, random, tip, min(1.5 * limb, 0.45 * len(canvas) - limb), random.uniform(1, 5), 0)


def _strands(canvas: Canvas, random: Generator, limb: float) -> None:
    """Wires, branches with leaves, or moving text."""
    size, kind = len(canvas), random.random()
    if kind < 0.3:
        text(canvas, random, [letters(random, 4, 29) for _ in range(random.integers(1, 12))])
        return
    width, bend = log_uniform(random, 1, 9), random.choice([0, 0.1, 0.3])
    for _ in range(random.integers(2, 10)):
        points = stroke(canvas, random, random.uniform(0, size, 2), random.uniform(0.3, 1) * size, width, bend)
        for point in points[:: random.integers(1, 4)] if kind > 0.6 else ():
            blob(canvas, random, point + random.normal(size=2) * 6, random.uniform(2, 9))


def _small_thing(canvas: Canvas, random: Generator, centre: np.ndarray, radius: float) -> None:
    kind = random.random()
    if kind < 0.35:
        disc(canvas, centre, radius)
    elif kind < 0.65:
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        polygon(canvas, centre + corners * radius * random.uniform(0.7, 1.2, 2))
    else:
        blob(canvas, random, centre, radius)


def _swarm(canvas: Canvas, random: Generator, limb: float) -> None:
    """A few small things, or many flakes."""
    is_snow = random.random() < 0.15
    for _ in range(random.integers(15, 90) if is_snow else random.integers(2, 8)):
        radius = log_uniform(random, 1.5, 4) if is_snow else log_uniform(random, 4, 18)
        _small_thing(canvas, random, _centre(canvas) + random.normal(size=2) * len(canvas) / 4, radius)


def _object(canvas: Canvas, random: Generator, limb: float) -> None:
    """A small thing, or a pole."""
    size = len(canvas)
    if random.random() < 0.35:
        along = np.exp(1j * random.choice([0, math.pi / 2, math.pi / 2, random.uniform(0, math.pi)]))
        length, width = log_uniform(random, 0.15, 0.9) * size, log_uniform(random, 3, 18)
        corners = along * (length * np.array([-1, 1, 1, -1]) + 1j * width * np.array([-1, -1, 1, 1])) / 2
        polygon(canvas, _centre(canvas) + np.stack([corners.real, corners.imag], 1))
    else:
        _small_thing(canvas, random, _centre(canvas), min(log_uniform(random, 3.5, 30), size / 5))


_PAINTERS = {
    Kind.BACKGROUND: _background,
    Kind.BODY: _body,
    Kind.TORSO: _torso,
    Kind.UPPER_LIMB: _upper_limb,
    Kind.LOWER_LIMB: _lower_limb,
    Kind.STRANDS: _strands,
    Kind.SWARM: _swarm,
    Kind.OBJECT: _object,
}

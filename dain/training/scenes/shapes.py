"""Outlines for the layers of generated scenes, drawn once when a run starts."""

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Canvas = NDArray[np.uint8]
# The overlays' canvases hold an outline at half brightness and a filling at full brightness.
_OUTLINE = 128
_SUBPIXEL_BITS = 4


def _log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _fixed_point(points: np.ndarray) -> NDArray[np.int32]:
    return np.round(points * (1 << _SUBPIXEL_BITS)).astype(np.int32)


def _blob(canvas: Canvas, random: Generator, centre: np.ndarray, radius: float, value: int = 255) -> None:
    """A polygon, or a closed curve that may be smooth or ragged."""
    if random.random() < 0.35:
        corners = random.integers(3, 8)
        angles = (np.arange(corners) + random.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
        radii = random.uniform(0.7, 1.3, corners)
    else:
        angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
        harmonics = np.arange(2, 40)[:, None]
        strengths = random.normal(size=harmonics.shape) * 0.4 / harmonics ** random.uniform(1, 2.5)
        radii = np.exp((strengths * np.cos(harmonics * angles + random.uniform(0, 7, harmonics.shape))).sum(0))
    stretch = _log_uniform(random, 0.6, 1.7)
    points = radii * (stretch * np.cos(angles) + 1j * np.sin(angles) / stretch) * np.exp(1j * random.uniform(0, 7))
    outline = centre + radius * np.stack([points.real, points.imag], 1)
    cv2.fillPoly(canvas, [_fixed_point(outline)], value, cv2.LINE_AA, _SUBPIXEL_BITS)


def _stroke(
    canvas: Canvas, random: Generator, start: np.ndarray, length: float, width: float, bend: float
) -> np.ndarray:
    """Draws a line that wanders by `bend`, and returns its points."""
    headings = random.uniform(0, 7) + np.cumsum(random.normal(size=12) * bend)
    points = start + np.cumsum(np.stack([np.cos(headings), np.sin(headings)], 1), 0) * length / 12
    points = np.vstack([start, points])
    cv2.polylines(canvas, [_fixed_point(points)], False, 255, max(1, round(width)), cv2.LINE_AA, _SUBPIXEL_BITS)
    return points


def _text(canvas: Canvas, random: Generator, lines: int, outlined: bool) -> None:
    size = len(canvas)
    height = _log_uniform(random, 9, 80)
    font, thickness = int(random.integers(0, 5)), max(1, round(height * random.uniform(0.02, 0.14)))
    top = random.uniform(0.2, 0.8) * size - lines * height * 0.75
    for line in range(lines):
        words = "".join(random.choice(list(string.ascii_letters + string.digits + " " * 10), random.integers(4, 30)))
        place = (int(random.uniform(-0.1, 0.5) * size), int(top + (line + 1) * height * 1.5))
        glyphs = np.zeros_like(canvas)
        cv2.putText(glyphs, words, place, font, height / 24, 255, min(thickness, 2), cv2.LINE_AA)
        glyphs[:] = cv2.dilate(glyphs, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(1, thickness - 1),) * 2))
        if outlined:
            np.maximum(canvas, cv2.dilate(glyphs, np.ones((3, 3), np.uint8)) // 2, out=canvas)
        np.maximum(canvas, glyphs, out=canvas)


def _background(canvas: Canvas, random: Generator) -> None:
    canvas[:] = 255


def _body(canvas: Canvas, random: Generator) -> None:
    size = len(canvas)
    centre, radius = np.full(2, size / 2), _log_uniform(random, 0.07, 0.36) * size
    _blob(canvas, random, centre, radius)
    for _ in range(random.integers(0, 4)):
        _stroke(canvas, random, centre, radius * random.uniform(1, 2.2), radius * random.uniform(0.1, 0.5), 0.15)
    if random.random() < 0.25:
        _blob(canvas, random, centre + random.normal(size=2) * radius / 3, radius * random.uniform(0.15, 0.5), 0)


def _limb(canvas: Canvas, random: Generator) -> None:
    """Starts at the centre, which is the joint that it turns about."""
    size = len(canvas)
    width = _log_uniform(random, 0.02, 0.12) * size
    tip = _stroke(canvas, random, np.full(2, size / 2), random.uniform(0.15, 0.45) * size, width, 0.15)[-1]
    for _ in range(random.integers(0, 5)):
        _stroke(canvas, random, tip, width * random.uniform(0.8, 2), width / 4, 0.1)


def _strands(canvas: Canvas, random: Generator) -> None:
    """Wires, branches with leaves, or moving text."""
    size, kind = len(canvas), random.random()
    if kind < 0.15:
        _text(canvas, random, int(random.integers(1, 8)), outlined=False)
        return
    width, bend = _log_uniform(random, 1, 9), random.choice([0, 0.1, 0.3])
    for _ in range(random.integers(2, 10)):
        points = _stroke(canvas, random, random.uniform(0, size, 2), random.uniform(0.3, 1) * size, width, bend)
        for point in points[:: random.integers(1, 4)] if kind > 0.6 else ():
            _blob(canvas, random, point + random.normal(size=2) * 6, random.uniform(2, 9))


def _small_objects(canvas: Canvas, random: Generator) -> None:
    size = len(canvas)
    for index in range(random.integers(1, 8)):
        centre, radius = size / 2 + random.normal(size=2) * size / 4 * (index > 0), _log_uniform(random, 4, 22)
        if random.random() < 0.5:
            x, y = _fixed_point(centre).tolist()
            cv2.circle(canvas, (x, y), round(radius * (1 << _SUBPIXEL_BITS)), 255, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
        else:
            _blob(canvas, random, centre, radius)


def _overlay(canvas: Canvas, random: Generator) -> None:
    """A caption, a logo, a box with text, or a bar along one edge."""
    size, kind = len(canvas), random.random()
    if kind < 0.15:
        _blob(canvas, random, random.uniform(0.2, 0.8, 2) * size, _log_uniform(random, 6, 50), _OUTLINE)
    elif kind < 0.3:
        left, top = random.integers(0, size * 2 // 3, 2)
        canvas[top : top + random.integers(12, 70), left : left + random.integers(40, 250)] = _OUTLINE
    elif kind < 0.45:
        np.rot90(canvas, int(random.integers(4)))[: int(random.uniform(0.15, 0.6) * size)] = _OUTLINE
    if kind > 0.45 or random.random() < 0.5:
        _text(canvas, random, int(random.integers(1, 4)), outlined=random.random() < 0.6)
        if kind > 0.45 and random.random() < 0.5:
            canvas //= 2  # Letters of one colour, whose soft edges let the picture through.


# From the back of a scene to its front.
LAYERS = (_background, _body, _body, _limb, _strands, _small_objects)


def _draw(painter: Callable[[Canvas, Generator], None], count: int, size: int, random: Generator) -> Canvas:
    canvases = np.zeros((count, size, size), np.uint8)
    for canvas in canvases:
        painter(canvas, random)
    return canvases


def draw_shapes(count: int, size: int, seed: int) -> tuple[Canvas, Canvas]:
    """`count` outlines for each layer, (layers,count,size,size), and as many overlays."""
    random = np.random.default_rng(seed)
    return np.stack([_draw(painter, count, size, random) for painter in LAYERS]), _draw(_overlay, count, size, random)

"""Random blobs, strokes and text on a canvas of one channel."""

import string
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

Canvas = NDArray[np.uint8]
_SUBPIXEL_BITS = 4
_LETTERS = list(string.ascii_letters + string.digits + " " * 10)


def draw_each(canvases: Canvas, paint: Callable[[Canvas, Generator, int], None], seed: int) -> Canvas:
    """Paints each canvas with its index and with random numbers of its own, so that threads change nothing."""
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(paint, canvases, np.random.default_rng(seed).spawn(len(canvases)), range(len(canvases))))
    return canvases


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _fixed_point(points: np.ndarray) -> NDArray[np.int32]:
    return np.round(points * (1 << _SUBPIXEL_BITS)).astype(np.int32)


def blob(canvas: Canvas, random: Generator, centre: np.ndarray, radius: float, value: int = 255) -> None:
    """A polygon, or a closed curve that may be smooth or ragged."""
    if random.random() < 0.35:
        corners = random.integers(3, 8)
        angles = (np.arange(corners) + random.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
        radii = random.uniform(0.7, 1.3, corners)
    else:
        angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
        harmonics = np.arange(2, 40)
        strengths = random.normal(size=len(harmonics)) * 0.4 / harmonics ** random.uniform(1, 2.5)
        spectrum = np.concatenate([[0, 0], strengths * np.exp(1j * random.uniform(0, 7, len(harmonics)))])
        radii = np.exp(np.fft.irfft(spectrum, len(angles), norm="forward") / 2)
    stretch = log_uniform(random, 0.6, 1.7)
    points = radii * (stretch * np.cos(angles) + 1j * np.sin(angles) / stretch) * np.exp(1j * random.uniform(0, 7))
    outline = centre + radius * np.stack([points.real, points.imag], 1)
    polygon(canvas, outline, value)


def polygon(canvas: Canvas, corners: np.ndarray, value: int = 255) -> None:
    cv2.fillPoly(canvas, [_fixed_point(corners)], value, cv2.LINE_AA, _SUBPIXEL_BITS)


def disc(canvas: Canvas, centre: np.ndarray, radius: float) -> None:
    x, y = _fixed_point(centre).tolist()
    cv2.circle(canvas, (x, y), round(radius * (1 << _SUBPIXEL_BITS)), 255, -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def stroke(
    canvas: Canvas, random: Generator, start: np.ndarray, length: float, width: float, bend: float
) -> np.ndarray:
    """Draws a line that wanders by `bend`, and returns its points."""
    headings = random.uniform(0, 7) + np.cumsum(random.normal(size=12) * bend)
    points = start + np.cumsum(np.stack([np.cos(headings), np.sin(headings)], 1), 0) * length / 12
    points = np.vstack([start, points])
    cv2.polylines(canvas, [_fixed_point(points)], False, 255, max(1, round(width)), cv2.LINE_AA, _SUBPIXEL_BITS)
    return points


def letters(random: Generator, fewest: int, most: int) -> str:
    return "".join(random.choice(_LETTERS, random.integers(fewest, most + 1)))


def text(canvas: Canvas, random: Generator, lines: list[str], outline: int = 0) -> None:
    """Letters at full brightness, within an outline of that many pixels at half brightness."""
    size, height = len(canvas), log_uniform(random, 8, 88)
    font, thickness = int(random.integers(0, 5)), max(1, round(height * random.uniform(0.02, 0.16)))
    top = random.uniform(0.2, 0.8) * size - len(lines) * height * 0.75
    glyphs = np.zeros_like(canvas)
    for number, line in enumerate(lines, 1):
        place = (int(random.uniform(-0.1, 0.5) * size), int(top + number * height * 1.5))
        visible = line[: round(2.5 * size / height)]
        if -height < place[1] < size + height:
            cv2.putText(glyphs, visible, place, font, height / 24, 255, min(thickness, 2), cv2.LINE_AA)
    glyphs = thickened(glyphs, max(1, thickness - 1))
    if outline:
        np.maximum(canvas, thickened(glyphs, 2 * outline + 1) // 2, out=canvas)
    np.maximum(canvas, glyphs, out=canvas)


def thickened(canvas: Canvas, width: int) -> Canvas:
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE if width > 3 else cv2.MORPH_RECT, (width, width))
    return np.asarray(cv2.dilate(canvas, pen), np.uint8)

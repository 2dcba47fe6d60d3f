"""Textures that repeat: fences, grids, stairs and pages of text. Each cell has many matches in the next frame."""

import math

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from dain.training.chance import Chance
from dain.training.scenes.drawing import Canvas, draw_each, letters, log_uniform

_PAGE_SHARE = 0.25


class Patterns:
    def __init__(self, chance: Chance, pages: int, size: int, seed: int) -> None:
        self._chance = chance
        drawings = draw_each(np.zeros((pages, 1, size, size), np.uint8), _draw_page, seed + 2)
        self._pages = torch.from_numpy(drawings).to(chance.device)
        steps = torch.arange(size, device=chance.device) - size / 2
        self._x, self._y = steps, steps[:, None]

    def __call__(self, photographs: Tensor) -> Tensor:
        """Lays a pattern over each of these, (N,3,size,size). Something that does not repeat always stays in view."""
        chance, count = self._chance, len(photographs)
        each = (count, 1, 1, 1)
        angle = chance.below(2, *each) * (math.pi / 2) + chance.happens(0.3, *each) * chance.uniform(-0.8, 0.8, *each)
        along, across = self._x * angle.cos() + self._y * angle.sin(), self._y * angle.cos() - self._x * angle.sin()
        period, width = chance.log_uniform(6, 48, *each), chance.log_uniform(0.08, 0.55, *each)
        bars = torch.maximum(_bars(along, period, width), chance.happens(0.4, *each) * _bars(across, period, width))

        # Steps are opaque, so they cover only a band.
        is_stairs, is_page = chance.happens(0.25, *each), chance.happens(_PAGE_SHARE, *each)
        side = torch.where(chance.happens(0.7, *each), across, along) / len(self._x)
        band = (side - chance.uniform(-0.25, 0.25, *each)).abs() < chance.uniform(0.15, 0.36, *each)
        region = band | (~is_stairs & chance.happens(0.5, *each))
        page = self._pages[chance.below(len(self._pages), count)] / 255
        opacity = torch.where(is_page, page, region * torch.where(is_stairs, 1, bars))

        paper = torch.where(is_page & chance.happens(0.7, *each), 1, chance.uniform(-0.8, 0.85, *each).clamp(min=0))
        tone = torch.where(is_page, chance.happens(0.7, *each) * 0.8, 0.3) + chance.uniform(0, 0.2, *each)
        tone = tone + ~is_page * chance.uniform(0, 0.4, *each)
        ink = (tone < 0.5) * 0.7 + chance.uniform(0, 0.3, *each) + chance.uniform(-0.08, 0.08, count, 3, 1, 1)
        tread = 0.2 + 0.7 * (along / period % 1) * (period * (1 - along / period % 1)).clamp(max=1)
        ink = torch.where(is_stairs & ~is_page, tread, ink)
        return torch.lerp(torch.lerp(photographs, tone, paper), ink.clamp(0, 1), opacity)


def _bars(place: Tensor, period: Tensor, width: Tensor) -> Tensor:
    """The share of each pixel that is covered. `width` is a share of the period."""
    return ((width * period).clamp(min=1) / 2 + 0.5 - (place % period - period / 2).abs()).clamp(0, 1)


def _draw_page(page: Canvas, random: Generator, _: int) -> None:
    size, height, font = page.shape[-1], log_uniform(random, 8, 28), int(random.integers(0, 5))
    for baseline in np.arange(0, size + height, round(height * random.uniform(1.3, 2.2))):
        words = " ".join(letters(random, 2, 9).lower() for _ in range(random.integers(1, 3 + size // 25)))
        cv2.putText(page[0], words, (4, int(baseline)), font, height / 24, 255, 1, cv2.LINE_AA)

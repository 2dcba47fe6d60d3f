"""Captions, logos, bars and thin lines over a sample. Most are still; some scroll, or change between its inputs."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from dain.training.chance import Chance
from dain.training.scenes.drawing import Canvas, blob, draw_each, letters, log_uniform, text

OVERLAID_EVERY = 3  # samples
# Text that scrolls must not be taken for text that changes, so both come in the same styles.
_CHANGING_SHARE, _SCROLLING_SHARE = 0.25, 0.4
_OUTLINE = 128  # A drawing holds an outline at half brightness, and a filling at full brightness.


class Overlaid(NamedTuple):
    frames: Tensor  # (B,3,3,H,W)
    opacity: Tensor  # (B,3,1,H,W)
    velocity: Tensor  # (B,2,1,1), in pixels per frame


class Captioner:
    def __init__(self, chance: Chance, count: int, size: int, seed: int) -> None:
        self._chance, self._size = chance, size
        side = size * 5 // 4
        drawings = draw_each(np.zeros((count, 2, side, side), np.uint8), _draw_pair, seed + 1)
        self._drawings = torch.from_numpy(drawings).to(chance.device)

    def __call__(self, frames: Tensor, t: Tensor, texture: Tensor) -> Overlaid:
        """A caption that changes shows its nearer text in the middle frame."""
        chance, count, size = self._chance, len(frames), self._size
        each = (count, 1, 1, 1, 1)
        times = torch.stack([torch.zeros_like(t), t, torch.ones_like(t)], 1)
        velocity = self._scrolling(count)
        changes = (velocity == 0).all(1, keepdim=True) & chance.happens(
            _CHANGING_SHARE / (1 - _SCROLLING_SHARE), count, 1
        )
        version = ((times > 0.5) & changes) ^ chance.happens(0.5, count, 1)
        corners = chance.below(size // 4, count, 1, 2) - times[..., None] * velocity[:, None]
        drawing = self._crops(chance.below(len(self._drawings), count, 1, 1, 1), version, corners)[:, :, None] / 127
        opacity = drawing.clamp(max=1) * chance.happens(0.95, *each)

        def ink() -> Tensor:
            colour = chance.uniform(0, 1, count, 1, 3, 1, 1)
            colour = torch.where(chance.happens(0.5, *each), colour.round(), colour)  # Games like pure colours.
            return torch.where(chance.happens(0.45, *each), chance.below(2, *each), colour)

        is_subtitle = chance.happens(0.3, *each)
        outline = torch.where(is_subtitle, 0, torch.where(chance.happens(0.25, *each), texture, ink()))
        colour = torch.lerp(outline, torch.where(is_subtitle, 1, ink()), (drawing - 1).clamp(0, 1))
        overlaid = torch.lerp(frames, colour, opacity)
        encoded = chance.happens(0.55, *each)
        overlaid = overlaid + encoded * self._codec_error(overlaid - frames, opacity)
        return Overlaid(overlaid, opacity, velocity[..., None, None])

    def _crops(self, which: Tensor, version: Tensor, corners: Tensor) -> Tensor:
        """(B,3,size,size), from corners that may lie between pixels. The drawings repeat beyond their edges."""
        steps, corners = torch.arange(self._size + 1, device=corners.device), corners[..., None, None]
        x, y = ((corners.floor().long() + steps) % self._drawings.shape[-1]).unbind(2)
        crops = self._drawings[which, version.long()[..., None, None], y.mT, x].float()
        right, down = (corners - corners.floor()).unbind(2)
        crops = torch.lerp(crops[..., :-1], crops[..., 1:], right)
        return torch.lerp(crops[..., :-1, :], crops[..., 1:, :], down)

    def _scrolling(self, count: int) -> Tensor:
        """Velocities along one axis, (B,2). Half of them are even numbers of pixels, which keep the letters crisp."""
        chance, each = self._chance, (count, 1)
        speed = chance.log_uniform(1.5, max(2, self._size / 10), *each)
        speed = torch.where(chance.happens(0.5, *each), 2 * (speed / 2).round(), speed)
        speed = speed * (2 * chance.below(2, *each) - 1) * chance.happens(_SCROLLING_SHARE, *each)
        rolls = chance.happens(0.6, *each)
        return torch.cat([speed * ~rolls, speed * rolls], 1)

    def _codec_error(self, difference: Tensor, opacity: Tensor) -> Tensor:
        """In real video an overlay is never quite still: it flickers, and its colour mixes with the picture's."""
        chance, count, half = self._chance, len(opacity), self._size // 2
        colour = (difference - difference.mean(2, keepdim=True)).flatten(0, 1)
        flicker = chance.normal(3 * count, 1, half, half) + 0.6 * chance.normal(3 * count, 3, half, half)
        strength = chance.log_uniform(0.7, 7, count, 1, 1, 1) / 255 * F.max_pool2d(opacity[:, :, 0], 6, 2, 2)
        strength = strength.flatten(0, 1)[:, None]
        smooth = F.interpolate(F.avg_pool2d(colour, 2) + flicker * strength, scale_factor=2, mode="bilinear")
        # Thin strokes cost a codec the most, and ring from pixel to pixel.
        ringing = chance.normal(3 * count, 1, self._size, self._size) * F.interpolate(strength, scale_factor=2)
        return (smooth - colour + 0.6 * ringing).unflatten(0, (count, 3))


def _draw_pair(pair: Canvas, random: Generator, _: int) -> None:
    """Two versions of an overlay, which differ only in their words."""
    size, kind = pair.shape[-1], random.random()
    if kind < 0.1:
        blob(pair[0], random, random.uniform(0.2, 0.8, 2) * size, log_uniform(random, 6, 50), _OUTLINE)
    elif kind < 0.2:
        left, top = random.integers(0, size * 2 // 3, 2)
        pair[0, top : top + random.integers(12, 70), left : left + random.integers(40, 250)] = _OUTLINE
    elif kind < 0.3:
        np.rot90(pair[0], int(random.integers(4)))[: int(random.uniform(0.15, 0.6) * size)] = _OUTLINE
    elif kind < 0.5:
        _thin_lines(pair[0], random)
    pair[1] = pair[0]
    if kind < 0.5 and random.random() < 0.5:
        return
    lines = [letters(random, 4, 44) for _ in range(random.choice([1, 1, 2, 2, 3, 6, 12, 12, 12]))]
    style, outline, is_plain = random.integers(2**32), int(random.choice([0, 0, 1, 1, 2])), random.random() < 0.55
    for canvas, words in zip(pair, (lines, _changed(lines, random)), strict=True):
        text(canvas, np.random.default_rng(style), words, outline)
        if kind >= 0.5 and is_plain:
            canvas //= 2  # Letters of one colour, whose soft edges let the picture through.


def _changed(lines: list[str], random: Generator) -> list[str]:
    """No text, the next tick of a counter, or the next subtitle."""
    kind = random.random()
    if kind < 0.15:
        return [""] * len(lines)
    if kind < 0.35:
        return [line[:2] + letters(random, 2, 2) + line[4:] for line in lines]
    return [letters(random, 4, 44) for _ in lines]


def _thin_lines(canvas: Canvas, random: Generator) -> None:
    """Crosshairs, frames and rings, as games draw them."""
    for _ in range(random.integers(2, 9)):
        x, y = (random.uniform(0.15, 0.85, 2) * len(canvas)).astype(int).tolist()
        reach, width, kind = round(log_uniform(random, 4, 90)), int(random.choice([1, 1, 1, 2])), random.random()
        if kind < 0.5:
            canvas[y : y + width, max(x - reach, 0) : x + reach] = _OUTLINE
            canvas[max(y - reach, 0) : y + reach, x : x + width] = _OUTLINE
        elif kind < 0.75:
            cv2.rectangle(canvas, (x - reach, y - reach // 2), (x + reach, y + reach // 2), _OUTLINE, width)
        else:
            cv2.circle(canvas, (x, y), reach, _OUTLINE, width, int(random.choice([cv2.LINE_8, cv2.LINE_AA])))

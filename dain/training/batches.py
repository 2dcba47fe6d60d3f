"""Cuts and renders training batches on the device: generated scenes first, then real triplets."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.training.chance import Chance
from dain.training.data.pool import FramePool
from dain.training.recipe import Recipe
from dain.training.scenes.maker import SceneMaker
from dain.training.scenes.shapes import draw_shapes

_CROP_CANDIDATES = 8
_OVERLAY_SHARE = 0.25


class Batch(NamedTuple):
    frames: Tensor  # (B,3,3,H,W): first, middle and last
    t: Tensor  # (B,)
    velocities: Tensor  # (scenes,3,2,H,W) in pixels per frame, known only for the generated scenes
    covered: Tensor  # (B,1,H,W): where a still overlay hides the picture


class BatchMaker:
    def __init__(self, pool: FramePool, settings: Recipe) -> None:
        device = pool.pixels.device
        self._pool = pool
        self._size = settings.crop
        self._real = settings.real_per_batch
        self._generated = settings.batch_size - self._real
        self._chance = Chance(device)
        # The choice of shapes grows with the batch, which keeps start-up short for small runs.
        shapes, overlays = draw_shapes(min(24 * settings.batch_size, 384), settings.crop * 5 // 4, settings.seed)
        self._scenes = SceneMaker(pool, torch.from_numpy(shapes).to(device), settings.crop)
        self._overlays = torch.from_numpy(overlays).to(device)
        self._cosines = _cosine_basis().to(device)

    def __call__(self) -> Batch:
        chance, scenes = self._chance, self._generated
        t = torch.where(chance.happens(0.6, scenes), 0.5, chance.uniform(0.04, 0.96, scenes))
        parts, velocities = [], t.new_zeros(0, 3, 2, self._size, self._size)
        if scenes:
            frames, velocities = self._scenes(t)
            parts.append(self._add_noise(frames))
        if self._real:
            parts.append(self._real_triplets())
        frames, cover = self._add_overlays(torch.cat(parts))
        compressed = (scenes + 2) // 6
        frames = torch.cat([self._compress(frames[:compressed]), frames[compressed:]]) if compressed else frames
        t = torch.cat([t, t.new_full((self._real,), 0.5)])
        return Batch((frames.clamp(0, 1) * 255).round() / 255, t, velocities * (cover[:scenes, None] < 0.5), cover == 1)

    def _add_noise(self, frames: Tensor) -> Tensor:
        """Sensor noise: partly grey, partly coloured, and often coarser than a pixel."""
        chance, each = self._chance, (len(frames), 1, 1, 1, 1)
        strength = chance.happens(0.55, *each) * chance.log_uniform(0.3, 3.5, *each) / 255
        white = chance.normal(len(frames), 3, self._size + 1, self._size + 1)
        grey = torch.where(chance.happens(0.5, *each[:4]), white[..., 1:, 1:], 2 * F.avg_pool2d(white, 2, 1))
        frames = frames.addcmul(grey[:, :, None], 0.8 * strength)
        return frames.addcmul_(torch.randn_like(frames), strength * chance.uniform(0, 0.9, *each))

    def _real_triplets(self) -> Tensor:
        """Whole-pixel crops, so that no resampling softens the truth."""
        chance, size, each = self._chance, self._size, (self._real, 1, 1, 1)
        rows = self._pool.draw(self._real)[..., None, None]
        offsets = torch.where(chance.happens(0.5, *each), rows[:, :3], rows[:, :3].flip(1))
        height, width = rows[:, 3:4], rows[:, 4:5]
        order = torch.arange(-1, 2, device=rows.device)[:, None, None]
        panned = chance.happens(0.4, *each) * order

        left, top = self._moving_corner(offsets, height, width)

        def coordinates(start: Tensor) -> Tensor:
            steps = torch.arange(size, device=rows.device)
            pan = panned * (size / 64 * chance.normal(*each)).round().long()
            return start + pan + torch.where(chance.happens(0.5, *each), steps, size - 1 - steps)

        x, y = coordinates(left), coordinates(top).mT
        frames = self._pool.crop(offsets, height, width, x, y, turned=chance.happens(0.25, *each))
        gain = chance.uniform(0.8, 1.15, *each, 1) * chance.uniform(0.93, 1.07, self._real, 1, 3, 1, 1)
        return frames * gain

    def _moving_corner(self, offsets: Tensor, height: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        """Draws one of a few random crops, by how much each changes. Still pixels are copied, and teach nothing."""
        chance, each = self._chance, (self._real, _CROP_CANDIDATES, 1, 1)
        left, top = (
            (chance.uniform(0, 1, *each) * (side - self._size + 1).clamp(min=1)).long() for side in (width, height)
        )
        probes = torch.arange(0, self._size, self._size // 16, device=offsets.device)
        first, last = (
            self._pool.crop(offset, height, width, left + probes, top + probes[:, None])
            for offset in offsets[:, ::2].split(1, 1)
        )
        change = (first - last).abs().mean((2, 3, 4)) + 1e-6
        # The winner of a race between exponential clocks is drawn in proportion to their rates.
        chosen = (change / torch.empty_like(change).exponential_()).argmax(1).view(-1, 1, 1, 1)
        return left.gather(1, chosen), top.gather(1, chosen)

    def _add_overlays(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Lays captions, logos and bars over some samples. Returns the frames and the opacity."""
        chance, count, size = self._chance, len(frames), self._size
        steps = torch.arange(size, device=frames.device)
        x, y = (chance.below(size // 4, count, 1, 1) + steps for _ in range(2))
        drawing = self._overlays[chance.below(len(self._overlays), count, 1, 1), y.transpose(1, 2), x][:, None] / 127
        opacity = drawing.clamp(max=1) * chance.happens(_OVERLAY_SHARE, count, 1, 1, 1)

        def ink() -> Tensor:
            return torch.where(
                chance.happens(0.6, count, 1, 1, 1),
                chance.below(2, count, 1, 1, 1),
                chance.uniform(0, 1, count, 3, 1, 1),
            )

        base = torch.where(chance.happens(0.25, count, 1, 1, 1), self._scenes.textures(1, size), ink())
        colour = torch.lerp(base, ink(), (drawing - 1).clamp(0, 1))
        overlaid = torch.lerp(frames, colour[:, None], opacity[:, None])
        encoded = chance.happens(0.55, count, 1, 1, 1, 1)
        return overlaid + encoded * self._codec_error(overlaid - frames, opacity), opacity

    def _codec_error(self, difference: Tensor, opacity: Tensor) -> Tensor:
        """In real video an overlay is never quite still: it flickers, and its colour mixes with the picture's."""
        chance, count, half = self._chance, len(opacity), self._size // 2
        colour = (difference - difference.mean(2, keepdim=True)).flatten(0, 1)
        flicker = chance.normal(3 * count, 1, half, half) + 0.6 * chance.normal(3 * count, 3, half, half)
        strength = chance.log_uniform(0.7, 5, count, 1, 1, 1) / 255 * F.max_pool2d(opacity, 6, 2, 2)
        flicker = (flicker.unflatten(0, (count, 3)) * strength[:, None]).flatten(0, 1)
        smooth = F.interpolate(F.avg_pool2d(colour, 2) + flicker, scale_factor=2, mode="bilinear")
        return (smooth - colour).unflatten(0, (count, 3))

    def _compress(self, frames: Tensor) -> Tensor:
        """Rounds 8x8 cosine transforms, coarsely for colour and for fine detail, as codecs do."""
        grey = frames.mean(2, keepdim=True)
        blocks = torch.cat([grey, frames - grey], 2).unflatten(4, (-1, 8)).unflatten(3, (-1, 8)).transpose(4, 5)
        index = torch.arange(8, device=frames.device)
        coarseness = (1 + (index + index[:, None]) / 6).flatten()
        is_colour = torch.arange(4, device=frames.device).view(4, 1, 1, 1) > 0
        step = self._chance.log_uniform(2, 12, len(frames), 1, 1, 1, 1, 1) / 255 * coarseness * (1 + is_colour)
        rounded = (blocks.flatten(5) @ self._cosines.T / step).round() * step @ self._cosines
        planes = rounded.unflatten(5, (8, 8)).transpose(4, 5).flatten(5).flatten(3, 4)
        return planes[:, :, :1] + planes[:, :, 1:]


def _cosine_basis() -> Tensor:
    index = torch.arange(8)
    basis = torch.cos(index[:, None] * (2 * index + 1) * math.pi / 16)
    basis /= basis.norm(dim=1, keepdim=True)
    return torch.kron(basis, basis)

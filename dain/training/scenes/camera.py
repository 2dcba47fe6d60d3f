"""What cameras, film and codecs add to generated frames, (B,3,3,H,W)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import landing_points, warp
from dain.training.chance import Chance


class Camera:
    def __init__(self, chance: Chance, size: int) -> None:
        self._chance, self._size = chance, size
        self._cosines = _cosine_basis().to(chance.device)

    def add_noise(self, frames: Tensor) -> Tensor:
        """Sensor noise: partly grey, partly coloured, and often coarser than a pixel."""
        chance, each = self._chance, (len(frames), 1, 1, 1, 1)
        strength = chance.happens(0.55, *each) * chance.log_uniform(0.3, 3.5, *each) / 255
        white = chance.normal(len(frames), 3, self._size + 1, self._size + 1)
        grey = torch.where(chance.happens(0.5, *each[:4]), white[..., 1:, 1:], 2 * F.avg_pool2d(white, 2, 1))
        frames = frames.addcmul(grey[:, :, None], 0.8 * strength)
        return frames.addcmul_(torch.randn_like(frames), strength * chance.uniform(0, 0.9, *each))

    def add_grain(self, frames: Tensor, flows: Tensor, t: Tensor) -> Tensor:
        """Grain that is strong enough to see. `flows` lead from the middle frame to the first and to the last.

        The mean of two frames has too little of it, and new frames would pulse. Fresh grain cannot be predicted, so
        the truth has the nearer frame's, carried along the motion.
        """
        chance, each, size = self._chance, (len(frames), 1, 1, 1), self._size
        white = chance.normal(2 * len(frames), 4, size + 1, size + 1).unflatten(0, (2, -1))
        white = white[:, :, :1] + chance.happens(0.4, *each) * chance.uniform(0, 0.7, *each) * white[:, :, 1:]
        is_fine = chance.happens(0.6, *each)
        first, last = (torch.where(is_fine, grain[..., 1:, 1:], 2 * F.avg_pool2d(grain, 2, 1)) for grain in white)
        is_early = t.view(each) <= 0.5
        flow = torch.where(is_early, flows[:, :2], flows[:, 2:])
        middle = warp(torch.where(is_early, first, last), flow, "bicubic")
        # Halfway between two pixels, that filter keeps 72 % of fine grain's variance along each axis.
        between = torch.stack(landing_points(flow), 1) % 1
        kept = (1 - 1.12 * between * (1 - between) * is_fine).prod(1, keepdim=True)
        grain = torch.stack([first, middle * kept.rsqrt(), last], 1)
        return frames + grain * chance.log_uniform(4, 13, *each, 1) / 255

    def flash(self, ends: Tensor) -> Tensor:
        """Lights one of each pair, (B,2,3,H,W), and dims the other, as a flash, a strobe or a quick fade does."""
        chance, each = self._chance, (len(ends), 1, 1, 1, 1)
        tint = chance.uniform(0.9, 1.1, len(ends), 1, 3, 1, 1)
        bright = ends * chance.log_uniform(0.9, 1.7, *each) * tint + chance.uniform(-0.1, 0.2, *each).clamp(min=0)
        is_bright = torch.arange(2, device=ends.device).view(2, 1, 1, 1) == chance.below(2, *each)
        lit = torch.where(is_bright, bright, ends * chance.log_uniform(0.15, 0.9, *each))
        return (lit.clamp(0, 1) * 255).round() / 255

    def compress(self, frames: Tensor) -> Tensor:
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

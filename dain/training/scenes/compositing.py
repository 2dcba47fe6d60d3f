"""Draws moving layers at any moment, on a kernel (compositing.h) or in plain PyTorch."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.training.kernels import LIBRARY

KERNEL = LIBRARY.kernel("scenes/compositing.h", "composite")


class Materials(NamedTuple):
    textures: Tensor  # (N,3,P,P) float, mirrored beyond their edges
    shapes: Tensor  # (M,2,P,P) uint8, whose edges repeat: opacity, and the ink of a line drawing


class Layers(NamedTuple):
    """How layers look. Each tensor is (scenes, layers, K), back to front."""

    zoom: Tensor  # 1: texels per pixel
    waves: Tensor  # 2x5: ripples in the velocity, each a wave vector, a phase and an amplitude vector
    brightening: Tensor  # 1: change of gain per frame
    texture: Tensor  # 1: an index
    shape: Tensor  # 1: an index
    place: Tensor  # 2: the texel at the centre
    tint: Tensor  # 3: multiplies the texture
    base: Tensor  # 3: is added to it
    hardness: Tensor  # 1: steepens the shape's edge; 0 hides the layer
    ink: Tensor  # 1: how dark the shape's lines are


class Poses(NamedTuple):
    """Where layers are. Each tensor is (scenes, moments, layers, K).

    A layer's point p shows at centre + matrix (p + time ripple(p)).
    """

    centre: Tensor  # 2
    matrix: Tensor  # 4, row by row
    time: Tensor  # 1: since the middle frame


def composite(materials: Materials, layers: Layers, poses: Poses, ends: Poses, size: int) -> tuple[Tensor, Tensor]:
    """Frames, (scenes,T,3,size,size), and their flows to each of the two `ends`, (scenes,T,4,size,size)."""
    if not LIBRARY.is_native(poses.time.device):
        return composite_reference(materials, layers, poses, ends, size)
    scenes, moments, count, _ = poses.time.shape
    frames, flows = (poses.time.new_empty(scenes, moments, channels, size, size) for channels in (3, 4))
    layer_table, pose_table, end_table = (torch.cat(list(fields), -1) for fields in (layers, poses, ends))
    texels, extent = materials.shapes.shape[-1], (size, size, scenes * moments)
    textures, shapes = materials
    KERNEL(
        frames,
        extent,
        textures,
        shapes,
        layer_table,
        pose_table,
        end_table,
        frames,
        flows,
        texels,
        count,
        moments,
        size,
    )
    return frames, flows


def composite_reference(
    materials: Materials, layers: Layers, poses: Poses, ends: Poses, size: int
) -> tuple[Tensor, Tensor]:
    frames, flows = (poses.time.new_zeros(*poses.time.shape[:2], channels, size, size) for channels in (3, 4))
    texels, steps = materials.shapes.shape[-1], torch.arange(size, device=frames.device)
    pixels = torch.stack(torch.meshgrid(steps, steps, indexing="xy")).float()

    def sample(pictures: Tensor, index: Tensor, points: Tensor, mode: str, padding: str) -> Tensor:
        grid = (points.movedim(2, -1).flatten(1, 2) + 0.5) * (2 / texels) - 1
        sampled = F.grid_sample(pictures[index.flatten().long()].float(), grid, mode, padding, align_corners=False)
        return sampled.unflatten(2, (-1, size)).transpose(1, 2)

    for index in range(poses.time.shape[2]):
        # Everything broadcasts against (scenes, moments, channels, rows, columns).
        layer = Layers(*(field[:, None, index, :, None, None] for field in layers))
        pose, end = (Poses(*(field[:, :, index, :, None, None] for field in each)) for each in (poses, ends))
        points = _trace_back(layer, pose, pixels)
        first, last = (_place(layer, Poses(*(field[:, side, None] for field in end)), points) for side in (0, 1))
        colour = sample(materials.textures, layer.texture, layer.zoom * points + layer.place, "bicubic", "reflection")
        shape = sample(materials.shapes, layer.shape, layer.zoom * points + texels / 2, "bilinear", "border") / 255
        cover, lines = shape.split(1, 2)
        colour = (layer.base + layer.tint * colour) * (1 + layer.brightening * pose.time) * (1 - layer.ink * lines)
        opacity = (0.5 + (cover - 0.5) * layer.hardness).clamp(0, 1) * (layer.hardness > 0)
        frames = torch.lerp(frames, colour, opacity)
        flows = torch.where(opacity > 0.5, torch.cat([first - pixels, last - pixels], 2), flows)
    return frames, flows


def _ripple(layer: Layers, points: Tensor) -> Tensor:
    total = torch.zeros_like(points)
    for wave in layer.waves.chunk(2, 2):
        along, phase, push = wave.split([2, 1, 2], 2)
        total = total + push * ((along * points).sum(2, keepdim=True) + phase).sin()
    return total


def _place(layer: Layers, pose: Poses, points: Tensor) -> Tensor:
    x, y = (points + pose.time * _ripple(layer, points)).split(1, 2)
    return pose.centre + pose.matrix[:, :, 0::2] * x + pose.matrix[:, :, 1::2] * y


def _trace_back(layer: Layers, pose: Poses, pixels: Tensor) -> Tensor:
    """The layer's point that shows at each pixel."""
    xx, xy, yx, yy = pose.matrix.split(1, 2)
    right, down = ((pixels - pose.centre) / (xx * yy - xy * yx)).split(1, 2)
    # The matrix inverts exactly. The ripples are gentle, so two rounds settle them.
    points = rippled = torch.cat([yy * right - xy * down, xx * down - yx * right], 2)
    for _ in range(2):
        points = rippled - pose.time * _ripple(layer, points)
    return points

"""Draws moving layers at any moment, on a kernel (csrc/compositing.h) or in plain PyTorch."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.training.kernels import LIBRARY

KERNEL = LIBRARY.kernel("compositing.h", "composite")


class Materials(NamedTuple):
    textures: Tensor  # (N,3,P,P) float, mirrored beyond their edges
    shapes: Tensor  # (M,P,P) uint8 opacity, whose edges repeat


class Layers(NamedTuple):
    """Each tensor is (scenes, layers, K), back to front. Places and velocities are those at the middle frame."""

    centre: Tensor  # 2
    zoom: Tensor  # 2: texels per pixel, as the cosine and sine parts of a slight rotation
    shift: Tensor  # 2: the centre's velocity
    linear: Tensor  # 4: how velocity changes with place, row by row
    waves: Tensor  # 2x5: ripples in the velocity, each a wave vector, a phase and an amplitude vector
    brightening: Tensor  # 1: change of gain per frame
    texture: Tensor  # 1: an index
    shape: Tensor  # 1: an index
    place: Tensor  # 2: the texel at the centre
    tint: Tensor  # 3
    hardness: Tensor  # 1: steepens the shape's edge; 0 hides the layer
    outline: Tensor  # 1: darkens the shape's edge


def composite(materials: Materials, layers: Layers, moments: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Frames and velocities, (scenes,T,3|2,size,size), at `moments`, (scenes,T): times since the middle frame."""
    if not LIBRARY.is_native(moments.device):
        return composite_reference(materials, layers, moments, size)
    frames, velocities = (moments.new_empty(*moments.shape, channels, size, size) for channels in (3, 2))
    table = torch.cat(list(layers), 2)
    sizes = (materials.shapes.shape[-1], table.shape[1], moments.shape[1], size)
    KERNEL(frames, (size, size, moments.numel()), *materials, table, moments.contiguous(), frames, velocities, *sizes)
    return frames, velocities


def composite_reference(materials: Materials, layers: Layers, moments: Tensor, size: int) -> tuple[Tensor, Tensor]:
    frames, velocities = (moments.new_zeros(*moments.shape, channels, size, size) for channels in (3, 2))
    time, texels = moments[..., None, None], materials.shapes.shape[-1]

    def sample(pictures: Tensor, index: Tensor, x: Tensor, y: Tensor, mode: str, padding: str) -> Tensor:
        grid = (torch.stack([x, y], -1).flatten(1, 2) + 0.5) * (2 / texels) - 1
        sampled = F.grid_sample(pictures[index[:, 0].long()].float(), grid, mode, padding, align_corners=False)
        return sampled.unflatten(2, (-1, size)).transpose(1, 2)

    for parts in zip(*(part.unbind(1) for part in layers), strict=True):
        layer = Layers(*parts)
        x, y, velocity = _trace_back(layer, time, size)
        (cosine, sine), (place_x, place_y) = _spread(layer.zoom), _spread(layer.place)
        x, y = cosine * x - sine * y, sine * x + cosine * y
        colour = sample(materials.textures, layer.texture, x + place_x, y + place_y, "bicubic", "reflection")
        cover = (
            sample(materials.shapes[:, None], layer.shape, x + texels / 2, y + texels / 2, "bilinear", "border") / 255
        )
        tint, brightening, hardness, outline = (
            part[:, None, :, None, None] for part in (layer.tint, layer.brightening, layer.hardness, layer.outline)
        )
        colour = colour * tint * (1 + brightening * time[..., None]) * (1 - outline * (6 - 6 * cover).clamp(max=0.9))
        opacity = (0.5 + (cover - 0.5) * hardness).clamp(0, 1) * (hardness > 0)
        frames, velocities = torch.lerp(frames, colour, opacity), torch.where(opacity > 0.5, velocity, velocities)
    return frames, velocities


def _spread(values: Tensor) -> tuple[Tensor, ...]:
    """Splits (scenes,K) into K tensors that broadcast over moments, rows and columns."""
    return values[..., None, None, None].unbind(1)


def _trace_back(layer: Layers, time: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Where each pixel's point of a layer lies in the middle frame, from the layer's centre, and its velocity."""
    (centre_x, centre_y), (shift_x, shift_y) = _spread(layer.centre), _spread(layer.shift)
    xx, xy, yx, yy = _spread(layer.linear)
    pixels = torch.arange(size, device=time.device)
    seen_x, seen_y = pixels - centre_x, pixels[:, None] - centre_y
    determinant = (1 + time * xx) * (1 + time * yy) - time * time * xy * yx

    def origin(drift_x: Tensor, drift_y: Tensor) -> tuple[Tensor, Tensor]:
        right, down = (seen_x - time * drift_x) / determinant, (seen_y - time * drift_y) / determinant
        return (1 + time * yy) * right - time * xy * down, (1 + time * xx) * down - time * yx * right

    # The linear part inverts exactly. The ripples are gentle, so two rounds settle them.
    x, y = origin(shift_x, shift_y)
    for _ in range(2):
        drift_x, drift_y = shift_x, shift_y
        for wave in layer.waves.chunk(2, 1):
            along_x, along_y, phase, push_x, push_y = _spread(wave)
            ripple = (along_x * x + along_y * y + phase).sin()
            drift_x, drift_y = drift_x + push_x * ripple, drift_y + push_y * ripple
        x, y = origin(drift_x, drift_y)
    return x, y, torch.stack([drift_x + xx * x + xy * y, drift_y + yx * x + yy * y], 2)

"""The warps in plain PyTorch, on checked float32 or float64 tensors. The kernels must match this."""

import torch
from torch import Tensor

from ..common.sampling import CORNERS, gather, land_inside, land_where, mix, positions


def interpolation(image: Tensor, flow: Tensor) -> Tensor:
    height, width = flow.shape[2:]
    x, y = positions(flow)
    landing = land_where((x >= 0) & (x < width) & (y >= 0) & (y < height), x, y)
    return mix(landing, *[gather(image, landing.pixel(*corner)) for corner in CORNERS]).where(landing.valid, 0)


def filter_interpolation(image: Tensor, flow: Tensor, filter: Tensor, size: int) -> Tensor:
    height, width = flow.shape[2:]
    landing = land_inside(flow)
    valid = landing.valid & (flow[:, :1].abs() < width / 2) & (flow[:, 1:].abs() < height / 2)
    half = size // 2
    quadrants = [image.new_zeros(())] * 4
    for tap, weights in enumerate(filter.split(1, dim=1)):
        j, i = tap // size, tap % size
        quadrant = 2 * int(j >= half) + int(i >= half)
        values = gather(image, landing.pixel(j + 1 - half, i + 1 - half))
        quadrants[quadrant] = torch.addcmul(quadrants[quadrant], values, weights)
    return mix(landing, *quadrants).where(valid, image)

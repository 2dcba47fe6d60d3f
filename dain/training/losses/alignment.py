"""Moves a result onto the truth.

Real motion is never quite the predicted one, so a sharp frame that is a pixel off would score worse than a blurred one.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import pad_to_multiple, slopes, smooth, upsample, warp

_CELL = 8  # pixels
_ROUNDS = (8, 4, 4, 2, 2, 1)  # by how much each round shrinks the pictures


def aligned(result: Tensor, truth: Tensor, share: Tensor | float = 1.0) -> Tensor:
    """`result`, (B,C,H,W), warped by a `share` of the smooth field that brings it nearest to `truth`.

    The field has no gradient.
    """
    height, width = truth.shape[-2:]
    field = _misplacement(*(pad_to_multiple(image.detach().mean(1, keepdim=True), _CELL) for image in (result, truth)))
    return warp(result, share * field[..., :height, :width], "bicubic")


def _misplacement(result: Tensor, truth: Tensor) -> Tensor:
    """Lucas-Kanade from coarse to fine, with one flow for each cell."""
    field = torch.zeros_like(F.avg_pool2d(truth, _CELL)).repeat(1, 2, 1, 1)
    for shrink in _ROUNDS:
        fixed, pixels_per_cell = F.avg_pool2d(truth, shrink), _CELL // shrink
        moved = warp(F.avg_pool2d(result, shrink), upsample(field, pixels_per_cell) / shrink)
        slope, error = slopes(moved + fixed) / 4, fixed - moved
        products = torch.cat([slope.square(), slope.prod(1, keepdim=True), slope * error], 1)
        xx, yy, xy, along_x, along_y = smooth(smooth(F.avg_pool2d(products, pixels_per_cell))).split(1, 1)
        damping = 0.05 * (xx + yy) + 2e-5  # Flat areas and straight edges must not slide.
        xx, yy = xx + damping, yy + damping
        step = torch.cat([yy * along_x - xy * along_y, xx * along_y - xy * along_x], 1) / (xx * yy - xy * xy)
        field = smooth(field + shrink * step.clamp(-1, 1))
    return upsample(field, _CELL)

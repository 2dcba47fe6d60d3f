"""The adaptive warp."""

import torch
from torch import Tensor

import dain_ops
from dain.models.layers import landing_points


def adaptive_warp(frame: Tensor, flow: Tensor, sharpen: Tensor, blur: Tensor) -> Tensor:
    """Samples with a 4x4 filter for each pixel: Catmull-Rom, sharpened or blurred. Its taps always sum to 1."""
    height, width = frame.shape[-2:]
    origin_x, origin_y = landing_points(torch.zeros_like(flow[:1]))
    offset_x, taps_x = _axis_filter(origin_x, flow[:, 0], width, sharpen, blur)
    offset_y, taps_y = _axis_filter(origin_y, flow[:, 1], height, sharpen, blur)
    # Landing midway between four pixels makes the op weigh all its taps by 1/4, so the filter alone decides.
    taps = 4 * (taps_y[:, :, None] * taps_x[:, None]).flatten(1, 2)
    return dain_ops.filter_interpolation(frame, torch.stack([offset_x, offset_y], 1) + 0.5, taps)


def _axis_filter(origin: Tensor, flow: Tensor, size: int, sharpen: Tensor, blur: Tensor) -> tuple[Tensor, Tensor]:
    # The op ignores a flow that leaves the frame or spans half of it.
    landing = (origin + flow.clamp(2 - size / 2, size / 2 - 2)).clamp(0, size - 1)
    corner = landing.detach().floor().clamp(max=size - 2)
    a = landing - corner
    b = 1 - a
    lobe = a * b
    taps = [
        lobe * (-b / 2 - sharpen) + blur * b,
        b + lobe * (1 - 1.5 * a + sharpen) + blur * (a - 2 * b),
        a + lobe * (1 - 1.5 * b + sharpen) + blur * (b - 2 * a),
        lobe * (-a / 2 - sharpen) + blur * a,
    ]
    return corner - origin, torch.stack(taps, 1)

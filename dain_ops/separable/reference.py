"""The separable convolutions in plain PyTorch, on checked float32 or float64 tensors. The kernels must match this."""

import torch
from torch import Tensor

from ..common.sampling import zero_of


def separable_conv(image: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    _, size, height, _ = vertical.shape
    result = image.new_zeros(())
    for j, weights in enumerate(vertical.split(1, dim=1)):
        windows = image[:, :, j : j + height].unfold(3, size, 1).movedim(4, 2)
        result = torch.addcmul(result, (windows * horizontal[:, None]).sum(2), weights)
    return result


def separable_conv_flow(image: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    size = vertical.shape[1]
    offsets = torch.arange(size, dtype=vertical.dtype, device=vertical.device)[:, None, None] - (size - 1) / 2
    totals = torch.stack([horizontal.sum(1), vertical.sum(1)], dim=1)
    moments = torch.stack([(horizontal * offsets).sum(1), (vertical * offsets).sum(1)], dim=1)
    return (moments / totals.where(totals != 0, 1)).where(totals != 0, -2000) + zero_of(image)

"""The family in plain PyTorch. It loops over taps only, which keeps its memory near that of its inputs."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .geometry import Axis, split_axes


def _shifted(image: Tensor, down: Axis, across: Axis) -> list[Tensor]:
    """The image as each tap sees it, with zeros outside."""
    height, width = image.shape[2:]
    padded = functional.pad(image, (*across.reach(), *down.reach()))
    return [
        padded[:, :, m * down.step : m * down.step + height, n * across.step : n * across.step + width]
        for m in range(down.taps)
        for n in range(across.taps)
    ]


def _sum_windows(dense: Tensor, axis: Axis) -> Tensor:
    """Along the last dimension."""
    if axis.is_dense():
        return dense
    size, margin = axis.output_size(dense.shape[-1]), max(axis.padding, 0)
    padded = functional.pad(dense, (margin, margin))[..., margin - axis.padding :]
    return torch.stack([padded[..., j * axis.dilation :: axis.stride][..., :size] for j in range(axis.window)]).sum(0)


def correlate(first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> Tensor:
    down, across = split_axes(axes)
    products = [(first * shifted).sum(1) for shifted in _shifted(second, down, across)]
    if taps_last:
        return torch.stack(products, 3)
    volume = _sum_windows(_sum_windows(torch.stack(products, 1), across).mT, down).mT.contiguous()
    return volume / (down.window * across.window * max(first.shape[1], 1)) if mean else volume


def weigh_taps(source: Tensor, weights: Tensor, axes: Sequence[int], taps_last: bool) -> Tensor:
    result = source.new_zeros(source.shape)
    planes = weights.unbind(3 if taps_last else 1)
    for shifted, weight in zip(_shifted(source, *split_axes(axes)), planes, strict=True):
        result = torch.addcmul(result, shifted, weight.unsqueeze(1))
    return result

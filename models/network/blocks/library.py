"""A block by torch's own convolutions, for the widths, types and cards that have no kernel here."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.common.structs import Layer, Layers, Region
from dain.models.network.kernels import launch
from dain_ops.runtime.gpu import is_nvidia


def convolve_relu(x: Tensor, weight: Tensor, bias: Tensor, stride: int, skip: Tensor | None = None) -> Tensor:
    """The ReLU of a convolution plus `skip`. On NVIDIA's cards it is one kernel, with no gradient."""
    geometry = [stride] * 2, [weight.shape[-1] // 2] * 2, [1, 1], 1
    if not is_nvidia(x.device):
        result = F.conv2d(x, weight, bias, *geometry)
        return (result if skip is None else result.add_(skip)).relu_()
    if skip is None:
        return torch.cudnn_convolution_relu(x, weight, bias, *geometry)
    return torch.cudnn_convolution_add_relu(x, weight, skip, 1.0, bias, *geometry)


class LibraryBlock:
    reads_planes = False

    def __init__(self, layers: Layers, dtype: torch.dtype, region: Region) -> None:
        def copy(weight: Tensor) -> Tensor:
            return weight.to(dtype, memory_format=torch.channels_last, copy=True)

        self._stem, *self._pairs = (
            Layer(copy(weight), bias.to(dtype, copy=True)) for weight, bias in (layers.stem, *layers.pairs)
        )
        self._head = None if layers.head is None else copy(layers.head)
        self._stride, self._region = layers.stride, region

    def __call__(self, cells: Tensor) -> Tensor:
        x = self._convolve(cells.permute(0, 3, 1, 2), self._stem, self._stride)
        for first, second in zip(self._pairs[::2], self._pairs[1::2], strict=True):
            x = self._convolve(self._convolve(x, first), second, skip=x)
        return (x if self._head is None else F.conv2d(x, self._head)).permute(0, 2, 3, 1).contiguous()

    def _convolve(self, x: Tensor, layer: Layer, stride: int = 1, skip: Tensor | None = None) -> Tensor:
        x = convolve_relu(x, *layer, stride, skip)
        if self._region.tiles is not None:
            x, (_, channels, rows, columns) = x.contiguous(memory_format=torch.channels_last), x.shape
            launch("clear_outside", x, (columns * channels, rows), region=self._region, cells=(x, columns, channels))
        return x

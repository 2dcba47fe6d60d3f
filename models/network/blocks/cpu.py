"""A block on a CPU (convolutions.cpp and amx_pair.cpp), over (B,h,w,C) tensors."""

import collections
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.blocks.library import convolve_relu
from dain.models.network.common.structs import Layer, Layers, Region
from dain.models.network.kernels import has_amx, has_bfloat16_vectors, launch
from dain.models.network.layout import PANEL, PATCH_CELLS, TILES_AT_ONCE

# Winograd's F(4x4, 3x3) evaluates a filter at the points of convolutions.cpp.
_NEAR, _FAR = math.sqrt(0.5), math.sqrt(2)
_FILTER_TRANSFORM = torch.tensor(
    [[6, 0, 0], [-4, -4 * _NEAR, -2], [-4, 4 * _NEAR, -2], [1, _FAR, 2], [1, -_FAR, 2], [0, 0, 6]]
).div(6)


def _in_panels(matrices: Tensor) -> Tensor:
    """(..., outputs, inputs) to (..., outputs / PANEL, inputs / n, PANEL, n), where n values fill a lane of 4 bytes."""
    padded = F.pad(matrices, (0, 0, 0, -matrices.shape[-2] % PANEL))
    lanes = padded.unflatten(-2, (-1, PANEL)).unflatten(-1, (-1, 4 // matrices.itemsize))
    return lanes.transpose(-2, -3).contiguous()


class _Pointwise:
    """A 1x1 layer. With a bias it has a ReLU too."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.outputs, self._weights = len(weight), _in_panels(weight.flatten(1))
        self._bias = None if bias is None else F.pad(bias, (0, -len(bias) % PANEL))

    def __call__(self, cells: Tensor, result: Tensor, region: Region) -> Tensor:
        launch(
            "pointwise",
            cells,
            (1, cells.shape[:2].numel()),
            input=(cells, *cells.shape[2:]),
            layer=(self._weights, self._bias),
            output=(result, self.outputs),
            region=region,
        )
        return result


class _Winograd:
    """A 3x3 layer with its ReLU, from whole panels of channels to as many."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        matrices = torch.einsum("ai,bj,ocij->aboc", _FILTER_TRANSFORM, _FILTER_TRANSFORM, weight)
        self._weights, self._bias = _in_panels(matrices.to(dtype)), bias.clone()
        self._kernel = "winograd_in_bfloats" if dtype == torch.bfloat16 else "winograd"

    def __call__(self, cells: Tensor, result: Tensor, scratch: Tensor, region: Region, adds_result: bool) -> None:
        launch(
            self._kernel,
            cells,
            (1, 1, len(scratch)),
            input=(cells, *cells.shape),
            layer=(self._weights, self._bias),
            output=(result, adds_result),
            scratch=(scratch, len(scratch)),
            region=region,
        )


class _Buffers:
    """Fresh memory would cost a page fault for every 4 KiB, at every frame."""

    def __init__(self) -> None:
        self._memory: dict[str, Tensor] = collections.defaultdict(lambda: torch.empty(0, device="cpu"))

    def get(self, name: str, *shape: int) -> Tensor:
        if len(self._memory[name]) < math.prod(shape):
            self._memory[name] = torch.zeros(math.prod(shape), dtype=torch.float32, device="cpu")
        return self._memory[name][: math.prod(shape)].view(shape)

    def swap(self, one: str, other: str) -> None:
        self._memory[one], self._memory[other] = self._memory[other], self._memory[one]


class _WinogradPair:
    def __init__(self, first: Layer, second: Layer, dtype: torch.dtype) -> None:
        self._first, self._second = _Winograd(*first, dtype), _Winograd(*second, dtype)

    def __call__(self, cells: Tensor, buffers: _Buffers, region: Region) -> Tensor:
        between = buffers.get("spare", *cells.shape)
        scratch = buffers.get("scratch", torch.get_num_threads(), 37, TILES_AT_ONCE * cells.shape[3] + 16)
        self._first(cells, between, scratch, region, adds_result=False)
        self._second(between, cells, scratch, region, adds_result=True)
        return cells


class _AmxPair:
    def __init__(self, first: Layer, second: Layer) -> None:
        self._layers = tuple((self._in_tiles(weight), bias.clone()) for weight, bias in (first, second))

    @staticmethod
    def _in_tiles(weight: Tensor) -> Tensor:
        """For each panel of outputs, as Product in amx_pair.cpp reads them."""
        panels = len(weight) // PANEL
        return weight.reshape(panels, 2, 16, panels, 16, 2, 9).permute(0, 3, 6, 1, 4, 2, 5).bfloat16().contiguous()

    def __call__(self, cells: Tensor, buffers: _Buffers, region: Region) -> Tensor:
        result = buffers.get("spare", *cells.shape)
        scratch = buffers.get("scratch", torch.get_num_threads(), PATCH_CELLS * cells.shape[3])
        launch(
            "amx_pair",
            cells,
            (1, 1, len(scratch)),
            input=(cells, *cells.shape),
            layers=self._layers,
            output=result,
            scratch=(scratch, len(scratch)),
            uses_unit=has_amx(),
            region=region,
        )
        buffers.swap("cells", "spare")
        return result


def _pair(first: Layer, second: Layer, dtype: torch.dtype) -> _WinogradPair | _AmxPair:
    if dtype == torch.bfloat16 and not has_bfloat16_vectors():
        return _AmxPair(first, second)
    return _WinogradPair(first, second, dtype)


class CpuBlock:
    """It reads and writes float32. `dtype` is that of the products in its pairs."""

    reads_planes = False

    @staticmethod
    def suits(layers: Layers) -> bool:
        return layers.stem.weight.is_cpu and layers.width % PANEL == 0

    def __init__(self, layers: Layers, dtype: torch.dtype, region: Region) -> None:
        self._width, self._region = layers.width, region
        self._stem = _Pointwise(*layers.stem) if layers.stride == 1 else Layer(*(each.clone() for each in layers.stem))
        self._pairs = [_pair(*both, dtype) for both in zip(layers.pairs[::2], layers.pairs[1::2], strict=True)]
        self._head = None if layers.head is None else _Pointwise(layers.head)
        self._buffers = _Buffers()

    def __call__(self, cells: Tensor) -> Tensor:
        if isinstance(self._stem, _Pointwise):
            x = self._stem(cells, self._buffers.get("cells", *cells.shape[:3], self._width), self._region)
        else:
            x = convolve_relu(cells.permute(0, 3, 1, 2), *self._stem, 2).permute(0, 2, 3, 1).contiguous()
        for pair in self._pairs:
            x = pair(x, self._buffers, self._region)
        if self._head is None:
            return x
        return self._head(x, self._buffers.get("spare", *x.shape[:3], self._head.outputs), self._region)

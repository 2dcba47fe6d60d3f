"""Blocks and path refinement for a training step, with gradients that pass over each activation only once."""

import copy
import functools
import itertools
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models.layers import Block
from dain.models.network.blocks.library import convolve_relu
from dain.models.network.kernels import launch, trains_on_kernels
from dain.models.network.layout import LANES_IN_A_ROW, PATH_CHANNELS, REFINEMENT_CHANNELS, VECTOR

Module = TypeVar("Module", bound=nn.Module)
_LANES = 1 << 16  # Enough to fill a GPU, and few enough that their partial sums cost little.


def with_fused_blocks(module: Module, dtype: torch.dtype) -> Module:
    """A twin for one forward pass, whose convolutions run in `dtype`. Its gradients go to the module's parameters."""
    twin = copy.copy(module)
    twin._modules = {
        name: _TrainingBlock(child, dtype) if _can_fuse(child) else with_fused_blocks(child, dtype)
        for name, child in module.named_children()
    }
    return twin


def _can_fuse(module: nn.Module) -> bool:
    return (
        isinstance(module, Block)
        and not module.stem.out_channels % VECTOR
        and trains_on_kernels(module.stem.weight.device)
    )


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


@functools.cache
def _packing(shapes: tuple[torch.Size, ...], device: torch.device) -> tuple[Tensor, list[torch.Size]]:
    """Indices that make flat weights channels-last, and the new shapes. Inputs pad to whole vectors, with index 0."""
    sizes = [shape.numel() for shape in shapes]
    parts = [part.view(shape) for part, shape in zip((1 + torch.arange(sum(sizes))).split(sizes), shapes, strict=True)]
    parts = [F.pad(part.movedim(1, 3), (0, -part.shape[1] % VECTOR)) if part.ndim == 4 else part for part in parts]
    return torch.cat([part.flatten() for part in parts]).to(device), [part.shape for part in parts]


class _TrainingBlock(nn.Module):
    """Lays out and casts all of a block's weights at once, which saves hundreds of small launches a step."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        super().__init__()
        parameters = list(block.parameters())
        order, self._shapes = _packing(tuple(each.shape for each in parameters), parameters[0].device)
        self._packed = F.pad(torch.cat([each.flatten() for each in parameters]), (1, 0)).index_select(0, order)
        self._dtype, self._stride, self._body = dtype, block.stem.stride[0], 2 + 4 * len(block.pairs)

    def forward(self, *parts: Tensor) -> Tensor:
        flat = self._packed.to(self._dtype).split([shape.numel() for shape in self._shapes])
        shaped = [each.view(shape) for each, shape in zip(flat, self._shapes, strict=True)]
        weights = [each.movedim(3, 1) if each.ndim == 4 else each for each in shaped]
        x = _Body.apply(self._stride, *weights[: self._body], _Join.apply(self._dtype, *parts))
        return F.conv2d(x, *weights[self._body :]) if weights[self._body :] else x


class _Join(torch.autograd.Function):
    """Joins, casts and pads a block's inputs in one copy."""

    @staticmethod
    def forward(context: Any, dtype: torch.dtype, *parts: Tensor) -> Tensor:
        counts = context.counts = [part.shape[1] for part in parts]
        counts.append(-sum(counts) % VECTOR)
        if len(parts) == 1 and not counts[-1]:
            return _channels_last(parts[0].to(dtype))
        batch, _, rows, columns = parts[0].shape
        joined = parts[0].new_empty(batch, rows, columns, sum(counts), dtype=dtype).permute(0, 3, 1, 2)
        *targets, padding = joined.split(counts, 1)
        for target, part in zip(targets, parts, strict=True):
            target.copy_(part)
        padding.zero_()
        return joined

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parts = zip(gradient.split(context.counts, 1), context.needs_input_grad[1:], strict=False)
        return None, *(part if needed else None for part, needed in parts)


class _Body(torch.autograd.Function):
    """A block's stem and residual pairs. It takes each layer's weight and bias, and then the input."""

    @staticmethod
    def forward(context: Any, stride: int, *tensors: Tensor) -> Tensor:
        weights, biases, activations = tensors[:-1:2], tensors[1::2], [tensors[-1]]
        context.strides = [stride] + [1] * (len(weights) - 1)
        for index, layer in enumerate(zip(weights, biases, context.strides, strict=True)):
            skip = activations[-2] if index and index % 2 == 0 else None
            activations.append(_channels_last(convolve_relu(activations[-1], *layer, skip)))
        context.save_for_backward(*weights, *activations)
        return activations[-1]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        count, saved = len(context.strides), context.saved_tensors
        weights, activations = saved[:count], saved[count:]
        vectors, chunks = gradient.numel() // VECTOR, gradient.shape[1] // VECTOR
        lanes = min(vectors, _LANES // chunks * chunks)
        sums = gradient.new_empty(count, lanes // chunks, gradient.shape[1], dtype=torch.float32)
        extent = (LANES_IN_A_ROW, -(-lanes // LANES_IN_A_ROW), 1)
        of_weights: list[Tensor] = []
        of_skip = None
        for index in reversed(range(count)):
            x, result, weight = activations[index], activations[index + 1], weights[index]
            inner, ends_pair = torch.empty_like(result), index % 2 == 0
            launch(
                "relu_gradient",
                result,
                extent,
                gradient=_channels_last(gradient),
                more=of_skip if ends_pair else None,
                activation=result,
                result=inner,
                sums=sums[index],
                vectors=vectors,
                lanes=lanes,
            )
            of_skip = inner if ends_pair else of_skip
            geometry = [context.strides[index]] * 2, [weight.shape[-1] // 2] * 2, [1, 1], False, [0, 0], 1
            wanted = [index > 0 or context.needs_input_grad[-1], True, False]
            gradient, of_weight, _ = torch.ops.aten.convolution_backward(inner, x, weight, None, *geometry, wanted)
            of_weights.insert(0, of_weight)
        of_biases = sums.sum(1).to(weights[0].dtype)
        return None, *itertools.chain(*zip(of_weights, of_biases, strict=True)), gradient


def _planar(paths: Tensor) -> tuple[Tensor, int, int]:
    """PlanarPaths in layers.h."""
    return paths.contiguous(), paths.shape[3], paths.shape[2]


class Refine(torch.autograd.Function):
    """`refine` in paths/plain.py."""

    @staticmethod
    def forward(context: Any, paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
        (batch, _, rows, columns), channels = paths.shape, prediction.shape[1] // 4
        context.refining = (_planar(paths.detach()), _channels_last(prediction.detach()), channels, float(step))
        context.extent = (2 * columns, 2 * rows, batch)
        fine = paths.new_empty(batch, PATH_CHANNELS, 2 * rows, 2 * columns)
        hidden = prediction.new_empty(batch, 2 * rows, 2 * columns, channels - REFINEMENT_CHANNELS)
        launch("refine_batch", prediction, context.extent, refining=context.refining, fine=_planar(fine), hidden=hidden)
        return fine, hidden.permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, of_fine: Tensor, of_hidden: Tensor) -> tuple[Tensor, Tensor, None]:
        (paths, columns, rows), prediction, *_ = context.refining
        of_paths, of_prediction, fine = torch.empty_like(paths), torch.empty_like(prediction), _planar(of_fine)
        weights = paths.new_empty(len(paths), 9, 2 * rows, 2 * columns)
        launch(
            "prediction_gradient",
            prediction,
            context.extent,
            refining=context.refining,
            of_fine=fine,
            of_hidden=_channels_last(of_hidden),
            of_prediction=of_prediction,
            weights=weights,
        )
        extent = (columns, rows, len(paths))
        launch("coarse_gradient", prediction, extent, of_fine=fine, weights=weights, of_coarse=_planar(of_paths))
        return of_paths, of_prediction, None

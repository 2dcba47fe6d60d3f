"""The two torch ops behind the whole family, with their gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..registration import Gradients, Op, wide
from . import launch, reference
from .geometry import split_axes


def _layout(image: Tensor, axes: Sequence[int], mean: bool) -> launch.Layout:
    down, across = split_axes(axes)
    terms = down.window * across.window * max(image.shape[1], 1)
    return launch.Layout(down, across, 1 / terms if mean else 1.0)


def _allocate_volume(first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> list[Tensor]:
    down, across = split_axes(axes)
    batch, _, height, width = first.shape
    taps = down.taps * across.taps
    if taps_last:
        return [first.new_empty(batch, height, width, taps)]
    return [first.new_empty(batch, taps, down.output_size(height), across.output_size(width))]


def _correlate(result: Tensor, first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> None:
    layout = _layout(first, axes, mean)
    if taps_last:
        volume = launch.correlate(launch.new_volume(first, layout, first.dtype), first, second, layout)
        result.copy_(volume.permute(0, 2, 3, 1))
    elif layout.is_dense():
        launch.correlate(result, first, second, layout)
    else:
        dense = launch.correlate(launch.new_volume(first, layout, wide(first.dtype)), first, second, layout)
        launch.sum_windows(result, dense, layout)


def _correlate_backward(
    needs: Sequence[bool], grad: Tensor, first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool
) -> Gradients:
    layout = _layout(first, axes, mean)
    grad = _planes(grad, taps_last)
    if not layout.is_dense():
        grad = launch.spread_windows(launch.new_volume(first, layout, wide(first.dtype)), grad, layout)
    return (
        launch.sum_taps(_like(first), second, grad, layout) if needs[0] else None,
        launch.sum_taps(_like(second), first, grad, layout, mirrored=True) if needs[1] else None,
    )


def _weigh_taps(result: Tensor, source: Tensor, weights: Tensor, axes: Sequence[int], taps_last: bool) -> None:
    launch.sum_taps(result, source, _planes(weights, taps_last), launch.Layout(*split_axes(axes)))


def _weigh_taps_backward(
    needs: Sequence[bool], grad: Tensor, source: Tensor, weights: Tensor, axes: Sequence[int], taps_last: bool
) -> Gradients:
    grad_source = grad_weights = None
    if needs[0]:
        layout = launch.Layout(*split_axes(axes))
        grad_source = launch.sum_taps(_like(source), grad, _planes(weights, taps_last), layout, mirrored=True)
    if needs[1]:
        grad_weights = _like(weights)
        _correlate(grad_weights, grad, source, axes, False, taps_last)
    return grad_source, grad_weights


def _planes(volume: Tensor, taps_last: bool) -> Tensor:
    """One transposing copy costs less than the kernels' many strided reads would."""
    return volume.permute(0, 3, 1, 2).contiguous() if taps_last else volume


def _like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


# `axes` is two geometry.Axis tuples, vertical first. `taps_last` makes the volume (B,H,W,T), and needs dense axes.
CORRELATE = Op(
    "correlate",
    ["first", "second"],
    "int[] axes, bool mean, bool taps_last",
    reference=reference.correlate,
    allocate=_allocate_volume,
    forward=_correlate,
    backward=_correlate_backward,
)
WEIGH_TAPS = Op(
    "weigh_taps",
    ["source", "weights"],
    "int[] axes, bool taps_last",
    reference=reference.weigh_taps,
    allocate=lambda source, *unused: [_like(source)],
    forward=_weigh_taps,
    backward=_weigh_taps_backward,
)

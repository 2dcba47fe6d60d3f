"""The two torch ops behind the whole family, with their gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..registration import Gradients, Op
from . import launch, reference
from .geometry import split_axes


def _layout(image: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> launch.Layout:
    down, across = split_axes(axes)
    terms = down.window * across.window * max(image.shape[1], 1)
    return launch.Layout(down, across, taps_last, 1 / terms if mean else 1.0)


def _allocate_volume(first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> list[Tensor]:
    down, across = split_axes(axes)
    batch, _, height, width = first.shape
    taps = down.taps * across.taps
    if taps_last:
        return [first.new_empty(batch, height, width, taps)]
    return [first.new_empty(batch, taps, down.output_size(height), across.output_size(width))]


def _correlate(result: Tensor, first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> None:
    layout = _layout(first, axes, mean, taps_last)
    if layout.down.is_dense() and layout.across.is_dense():
        launch.correlate(result, first, second, layout)
    else:
        dense = launch.new_dense_volume(first, layout)
        launch.correlate(dense, first, second, layout)
        launch.sum_windows(result, dense, layout)


def _correlate_backward(
    needs: Sequence[bool], grad: Tensor, first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool
) -> Gradients:
    layout = _layout(first, axes, mean, taps_last)
    if not (layout.down.is_dense() and layout.across.is_dense()):
        grad = launch.spread_windows(launch.new_dense_volume(first, layout), grad, layout)
    return (
        launch.sum_taps(_like(first), second, grad, layout) if needs[0] else None,
        launch.sum_taps(_like(second), first, grad, layout, mirrored=True) if needs[1] else None,
    )


def _weigh_taps(result: Tensor, source: Tensor, weights: Tensor, axes: Sequence[int], taps_last: bool) -> None:
    launch.sum_taps(result, source, weights, launch.Layout(*split_axes(axes), taps_last))


def _weigh_taps_backward(
    needs: Sequence[bool], grad: Tensor, source: Tensor, weights: Tensor, axes: Sequence[int], taps_last: bool
) -> Gradients:
    layout = launch.Layout(*split_axes(axes), taps_last)
    grad_source = launch.sum_taps(_like(source), grad, weights, layout, mirrored=True) if needs[0] else None
    if not needs[1]:
        return grad_source, None
    grad_weights = _like(weights)
    launch.correlate(grad_weights, grad, source, layout)
    return grad_source, grad_weights


def _like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


# `axes` is two geometry.Axis tuples, vertical first. `taps_last` goes with dense axes and no mean.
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

"""The two torch ops behind the whole family, with their gradients."""

import functools
from collections.abc import Sequence

from torch import Tensor

from ..launching import empty_like
from ..registration import Gradients, Op, wide
from . import launch, reference, tiles
from .geometry import Layout, split_axes

_split_axes = functools.lru_cache(maxsize=256)(split_axes)


def _layout(image: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> Layout:
    down, across = _split_axes(tuple(axes))
    terms = down.window * across.window * max(image.shape[1], 1)
    return Layout(down, across, 1 / terms if mean else 1.0, taps_last)


def _allocate_volume(first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> list[Tensor]:
    down, across = _split_axes(tuple(axes))
    batch, _, height, width = first.shape
    taps = down.taps * across.taps
    if taps_last:
        return [first.new_empty(batch, height, width, taps)]
    return [first.new_empty(batch, taps, down.output_size(height), across.output_size(width))]


def _correlate(result: Tensor, first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool) -> None:
    layout = _layout(first, axes, mean, taps_last)
    if layout.is_dense():
        launch.correlate(result, first, second, layout)
    else:
        dense = launch.correlate(launch.new_volume(first, layout, wide(first.dtype)), first, second, layout)
        launch.sum_windows(result, dense, layout)


def _correlate_backward(
    needs: Sequence[bool], grad: Tensor, first: Tensor, second: Tensor, axes: Sequence[int], mean: bool, taps_last: bool
) -> Gradients:
    grad, layout = _readable(grad, _layout(first, axes, mean, taps_last), first, second)
    if not layout.is_dense():
        grad = launch.spread_windows(launch.new_volume(first, layout, wide(first.dtype)), grad, layout)
    if all(needs) and (plan := tiles.plan(layout, first, second, grad)):
        gradients = empty_like(first), empty_like(second)
        plan.sum_both_ways(gradients, (second, first), grad)
        return gradients
    return (
        launch.sum_taps(empty_like(first), second, grad, layout) if needs[0] else None,
        launch.sum_taps(empty_like(second), first, grad, layout, mirrored=True) if needs[1] else None,
    )


def _weigh_taps(result: Tensor, source: Tensor, weights: Tensor, axes: Sequence[int], taps_last: bool) -> None:
    launch.sum_taps(result, source, *_readable(weights, _layout(source, axes, False, taps_last), source))


def _weigh_taps_backward(
    needs: Sequence[bool], grad: Tensor, source: Tensor, weights: Tensor, axes: Sequence[int], taps_last: bool
) -> Gradients:
    layout = _layout(source, axes, False, taps_last)
    if all(needs) and (plan := tiles.plan(layout, grad, source, weights)) and plan.paired:
        gradients = empty_like(source), empty_like(weights)
        plan.weighting_backward(gradients, grad, source, weights)
        return gradients
    grad_source = grad_weights = None
    if needs[0]:
        grad_source = launch.sum_taps(empty_like(source), grad, *_readable(weights, layout, grad), mirrored=True)
    if needs[1]:
        grad_weights = empty_like(weights)
        _correlate(grad_weights, grad, source, axes, False, taps_last)
    return grad_source, grad_weights


def _readable(volume: Tensor, layout: Layout, *images: Tensor) -> tuple[Tensor, Layout]:
    """The volume in a layout that the kernels can read.

    Only the tiled kernels read (B,H,W,T). For the others, one transposing copy is cheaper than many strided reads.
    """
    if layout.taps_last and not tiles.plan(layout, *images, volume):
        return volume.permute(0, 3, 1, 2).contiguous(), layout._replace(taps_last=False)
    return volume, layout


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
    allocate=lambda source, *unused: [empty_like(source)],
    forward=_weigh_taps,
    backward=_weigh_taps_backward,
)

"""The flow projections: each moves a flow to where it lands, and turns it round."""

import torch
from torch import Tensor, nn

from ..checks import (
    as_coordinates,
    as_flow_result,
    check_flow,
    check_indexable,
    check_number,
    check_planes,
    check_shape,
    check_tensors,
    same_dtype,
)
from ..keywords import original_names
from ..launching import channel_group, empty_planes, pixels, scatter, scratch
from ..registration import KERNELS, Gradients, Op, wide, widened
from ..shortcuts import with_shortcuts
from . import reference

_clear = KERNELS.kernel("projections/projection.cpp", "projection_clear")
_scatter = KERNELS.kernel("projections/projection.cpp", "projection_scatter")
_average = KERNELS.kernel("projections/projection.cpp", "projection_average")
_average_backward = KERNELS.kernel("projections/projection.cpp", "projection_backward")
_gate = KERNELS.kernel("projections/projection.cpp", "photometric_gate")
_contest = KERNELS.kernel("projections/projection.cpp", "nearest_contest")
_nearest = KERNELS.kernel("projections/projection.cpp", "nearest_flow")
_nearest_backward = KERNELS.kernel("projections/projection.cpp", "nearest_backward")
_mark_donors = KERNELS.kernel("projections/holes.cpp", "mark_donors")
_fill_holes = KERNELS.kernel("projections/holes.cpp", "fill_holes")
_fill_holes_backward = KERNELS.kernel("projections/holes.cpp", "fill_holes_backward")


def _allocate(flow: Tensor, *rest: object) -> list[Tensor]:
    """The result, and each pixel's total weight."""
    return [empty_planes(flow, 2), empty_planes(flow, 1)]


def _fill(result: Tensor, totals: Tensor) -> None:
    batch, _, height, width = result.shape
    words = -(-width // 32) * height + -(-height // 32) * width
    bits = scratch(result, (batch, words), torch.int32)
    _mark_donors(result, (words, 1, batch), bits, totals, 2, height, width)
    _fill_holes(result, pixels(result), result, totals, bits, 2, height, width)


def _before_filling(grad: Tensor, totals: Tensor, fill_holes: bool) -> Tensor:
    if not fill_holes:
        return grad
    unfilled = empty_planes(grad, 2)
    _fill_holes_backward(grad, pixels(grad), unfilled, grad, totals, *grad.shape[1:])
    return unfilled


def _depth_forward(result: Tensor, totals: Tensor, flow: Tensor, weight: Tensor | None, fill_holes: bool) -> None:
    batch, *shape = flow.shape
    corners = scratch(flow, (batch, 3, *shape[1:]), flow.dtype)
    check_indexable("the projection's sums", corners)
    _clear(flow, pixels(flow), corners, *shape)
    scatter(_scatter, flow, corners, 1, flow, weight, *shape)
    _average(flow, pixels(flow), result, totals, corners, *shape)
    if fill_holes:
        _fill(result, totals)


def _depth_backward(
    needs: list[bool],
    grad: Tensor,
    flow: Tensor,
    weight: Tensor | None,
    result: Tensor | None,
    totals: Tensor,
    fill_holes: bool,
) -> Gradients:
    grad = _before_filling(grad, totals, fill_holes)
    gradients = (empty_planes(flow, 2) if needs[0] else None, empty_planes(flow, 1) if needs[1] else None)
    _average_backward(flow, pixels(flow), *gradients, grad, flow, weight, result, totals, *flow.shape[1:])
    return gradients


def _plain_forward(result: Tensor, totals: Tensor, flow: Tensor, fill_holes: bool) -> None:
    _depth_forward(result, totals, flow, None, fill_holes)


def _plain_backward(needs: list[bool], grad: Tensor, flow: Tensor, totals: Tensor, fill_holes: bool) -> Gradients:
    return _depth_backward([True, False], grad, flow, None, None, totals, fill_holes)[:1]


def _gated_forward(
    result: Tensor,
    totals: Tensor,
    gate: Tensor,
    flow: Tensor,
    image0: Tensor,
    image1: Tensor,
    threshold: float,
    fill_holes: bool,
) -> None:
    defines = {"GROUP": channel_group(image0)}
    _gate(image0, pixels(flow), gate, flow, image0, image1, threshold, *image0.shape[1:], defines=defines)
    _depth_forward(result, totals, flow, gate, fill_holes)


def _gated_backward(
    needs: list[bool],
    grad: Tensor,
    flow: Tensor,
    image0: Tensor,
    image1: Tensor,
    totals: Tensor,
    gate: Tensor,
    threshold: float,
    fill_holes: bool,
) -> Gradients:
    grad_flow, _ = _depth_backward([needs[0], False], grad, flow, gate, None, totals, fill_holes)
    return [grad_flow, *(torch.zeros_like(image0) if needed else None for needed in needs[1:])]


def _nearest_forward(
    result: Tensor, totals: Tensor, winners: Tensor, flow: Tensor, weight: Tensor, fill_holes: bool
) -> None:
    _contest(flow, pixels(flow), winners.fill_(-1), flow, weight, *flow.shape[1:])
    _nearest(flow, pixels(flow), result, totals, winners, flow, *flow.shape[1:])
    if fill_holes:
        _fill(result, totals)


def _nearest_gradients(
    needs: list[bool], grad: Tensor, flow: Tensor, weight: Tensor, totals: Tensor, winners: Tensor, fill_holes: bool
) -> Gradients:
    grad_flow = None
    if needs[0]:
        grad, grad_flow = _before_filling(grad, totals, fill_holes), empty_planes(flow, 2)
        _nearest_backward(flow, pixels(flow), grad_flow, grad, flow, winners, *flow.shape[1:])
    return grad_flow, weight.new_zeros(weight.shape) if needs[1] else None


_flow_projection = Op(
    "flow_projection",
    ("flow",),
    "bool fill_holes",
    reference=reference.flow_projection,
    allocate=_allocate,
    forward=_plain_forward,
    backward=_plain_backward,
    extras=1,
)
_depth_flow_projection = Op(
    "depth_flow_projection",
    ("flow", "weight"),
    "bool fill_holes",
    reference=reference.depth_flow_projection,
    allocate=_allocate,
    forward=_depth_forward,
    backward=_depth_backward,
    extras=1,
    keeps_result=True,
)
_weighted_flow_projection = Op(
    "weighted_flow_projection",
    ("flow", "image0", "image1"),
    "float threshold, bool fill_holes",
    reference=reference.weighted_flow_projection,
    allocate=lambda flow, *rest: [*_allocate(flow), empty_planes(flow, 1)],
    forward=_gated_forward,
    backward=_gated_backward,
    extras=2,
)
_min_depth_flow_projection = Op(
    "min_depth_flow_projection",
    ("flow", "weight"),
    "bool fill_holes",
    reference=reference.min_depth_flow_projection,
    allocate=lambda flow, *rest: [*_allocate(flow), empty_planes(flow, 1, torch.int32)],
    forward=_nearest_forward,
    backward=_nearest_gradients,
    extras=2,
)


def _project_with_weight(op: Op, flow: Tensor, weight: Tensor, fill_holes: bool) -> Tensor:
    check_tensors(flow=flow, weight=weight)
    check_flow("flow", flow, flow)
    check_planes("weight", weight, 1, flow)
    given = flow.dtype
    if given != torch.float32 or wide(weight.dtype) != given:  # A float32 flow may stand beside a half weight.
        flow, weight = same_dtype(flow=flow, weight=weight)
    return as_flow_result(op(widened(flow), widened(weight), bool(fill_holes)), given)


@with_shortcuts(tensors=2)
def _project_by_depth(flow: Tensor, weight: Tensor, fill_holes: bool) -> Tensor:
    return _project_with_weight(_depth_flow_projection, flow, weight, fill_holes)


@with_shortcuts(tensors=1)
def _project(flow: Tensor, fill_holes: bool) -> Tensor:
    check_tensors(flow=flow)
    check_flow("flow", flow, flow)
    return as_flow_result(_flow_projection(widened(flow), bool(fill_holes)), flow.dtype)


def flow_projection(flow: Tensor, fill_holes: bool = False) -> Tensor:
    """`depth_flow_projection` with equal weights."""
    return _project(flow, fill_holes)


def depth_flow_projection(flow: Tensor, weight: Tensor, fill_holes: bool = False) -> Tensor:
    """At each pixel, minus the weighted mean of the `flow` (B,2,H,W) vectors that land there.

    Flow is in pixels: channel 0 points right, and channel 1 down. `weight` (B,1,H,W) is inverse depth, and must be
    positive. A vector counts fully at each of the four pixels around its landing point. A pixel that none reaches
    holds 0, or with `fill_holes` the mean of the nearest reached pixels to its left, right, top and bottom. Both
    inputs get gradients.
    """
    return _project_by_depth(flow, weight, fill_holes)


def min_depth_flow_projection(flow: Tensor, weight: Tensor, fill_holes: bool = False) -> Tensor:
    """Like `depth_flow_projection`, but a vector competes for one pixel, and the largest positive weight wins it.

    Ties go to the first source in row-major order. The weight's gradient is zero.
    """
    return _project_with_weight(_min_depth_flow_projection, flow, weight, fill_holes)


def weighted_flow_projection(
    flow: Tensor, image0: Tensor, image1: Tensor, threshold: float = 20 / 255, fill_holes: bool = False
) -> Tensor:
    """`flow_projection` of those vectors that, when doubled, join like colours of `image0` and `image1` (B,C,H,W).

    Colours are alike if their mean absolute difference is within `threshold`. Only the flow gets a gradient.
    """
    check_tensors(flow=flow, image0=image0, image1=image1)
    check_flow("flow", flow, flow)
    check_planes("image0", image0, image0.shape[1], flow)
    check_shape("image1", image1, image0.shape)
    check_number("threshold", threshold)
    image0, image1 = same_dtype(image0=image0.detach(), image1=image1.detach())
    coordinates = as_coordinates("flow", flow, image0)
    result = _weighted_flow_projection(coordinates, image0, image1, float(threshold), bool(fill_holes))
    return as_flow_result(result, flow.dtype)


class _ProjectionModule(nn.Module):
    """As in the original DAIN, `requires_grad=False` turns hole filling on, and does nothing else."""

    def __init__(self, requires_grad: bool = True) -> None:
        super().__init__()
        self.requires_grad = requires_grad

    def extra_repr(self) -> str:
        return f"requires_grad={self.requires_grad}"


class FlowProjectionModule(_ProjectionModule):
    """See `flow_projection`. Holes are filled if `requires_grad` is False."""

    @original_names(input1="flow")
    def forward(self, flow: Tensor) -> Tensor:
        return flow_projection(flow, not self.requires_grad)


class DepthFlowProjectionModule(_ProjectionModule):
    """See `depth_flow_projection`. Holes are filled if `requires_grad` is False."""

    @original_names(input1="flow", input2="weight")
    def forward(self, flow: Tensor, weight: Tensor) -> Tensor:
        return depth_flow_projection(flow, weight, not self.requires_grad)


class MinDepthFlowProjectionModule(_ProjectionModule):
    """See `min_depth_flow_projection`. Holes are filled if `requires_grad` is False."""

    @original_names(input1="flow", input2="weight")
    def forward(self, flow: Tensor, weight: Tensor) -> Tensor:
        return min_depth_flow_projection(flow, weight, not self.requires_grad)


class WeightedFlowProjectionModule(_ProjectionModule):
    """See `weighted_flow_projection`. Holes are filled if `requires_grad` is False."""

    def __init__(self, threshold: float = 20 / 255, requires_grad: bool = True) -> None:
        super().__init__(requires_grad)
        self.threshold = threshold

    @original_names(input1="flow", input2="image0", input3="image1")
    def forward(self, flow: Tensor, image0: Tensor, image1: Tensor) -> Tensor:
        return weighted_flow_projection(flow, image0, image1, self.threshold, not self.requires_grad)


minDepthFlowProjectionModule = MinDepthFlowProjectionModule  # The original DAIN's spelling.

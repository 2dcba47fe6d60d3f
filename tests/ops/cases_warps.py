"""Cases for the warps, the projections, the splat and the separable convolutions."""

from functools import partial

import torch
from op_case import Case, Example

import dain_ops as ops
from dain_ops.separable import tiles as separable_tiles
from dain_ops.splat import tiles as splat_tiles
from dain_ops.warps import tiles as warp_tiles


def warp(draw):
    return {"image": draw.planes(), "flow": draw.flow()}


def filtered(size):
    return lambda draw: {**warp(draw), "filter": draw.planes(size * size, -1, 1)}


def flow_alone(draw):
    return {"flow": draw.flow()}


def weighted(draw):
    return {"flow": draw.flow(), "weight": draw.planes(1, 0.5, 2)}


def gated(draw):
    return {"flow": draw.flow(), "image0": draw.planes().round(), "image1": draw.planes().round()}


def splat(draw):
    # Errors stay under lambda_e on the left and pass it on the right. The images never cross, so that rounding
    # cannot flip the sign of a difference.
    contrast = torch.linspace(0.04, 0.3, draw.width, dtype=torch.float64)
    images = {"image1": 0.52 + contrast * draw.planes(), "image2": 0.48 - contrast * draw.planes()}
    return {**images, "flow12": draw.flow(), "flow21": draw.flow()}


def noisy_splat(draw):
    return {"image1": draw.planes(), "image2": draw.planes(), "flow12": draw.flow(), "flow21": draw.flow()}


def separable(size):
    return lambda draw: {
        "image": draw.uniform(draw.batch, draw.channels, draw.height + size - 1, draw.width + size - 1),
        "vertical": draw.planes(size, -0.1, 1) + 0.2,
        "horizontal": -draw.planes(size, -0.1, 1) - 0.2,
    }


FLOW, FLOWS, IMAGES = ("flow",), ("flow12", "flow21"), ("image0", "image1")
SPLAT = ops.adaptive_weight_interpolation

CASES = [
    Case("interpolation", ops.interpolation, warp, FLOW, main=True),
    Case("filter_interpolation", ops.filter_interpolation, filtered(4), FLOW, main=True),
    *(Case(f"filter_interpolation_{size}", ops.filter_interpolation, filtered(size), FLOW) for size in (1, 5, 7)),
    Case("flow_projection", ops.flow_projection, flow_alone, FLOW, main=True),
    Case("flow_projection_filled", partial(ops.flow_projection, fill_holes=True), flow_alone, FLOW),
    Case("depth_flow_projection", ops.depth_flow_projection, weighted, FLOW),
    Case(
        "depth_flow_projection_filled", partial(ops.depth_flow_projection, fill_holes=True), weighted, FLOW, main=True
    ),
    Case(
        "weighted_flow_projection_filled",
        partial(ops.weighted_flow_projection, threshold=0.45, fill_holes=True),
        gated,
        FLOW,
        IMAGES,
        main=True,
    ),
    Case("min_depth_flow_projection", ops.min_depth_flow_projection, weighted, FLOW, main=True),
    Case("min_depth_flow_projection_filled", partial(ops.min_depth_flow_projection, fill_holes=True), weighted, FLOW),
    Case("adaptive_weight_interpolation", partial(SPLAT, lambda_e=0.05), splat, FLOWS, main=True),
    Case("adaptive_weight_interpolation_noisy", partial(SPLAT, training=True, threshhold=1e-3), noisy_splat, FLOWS),
    Case("adaptive_weight_interpolation_clamped", partial(SPLAT, t=0.25, clamp=True, threshhold=1e-2), splat, FLOWS),
    Case("separable_conv", ops.separable_conv, separable(5), main=True),
    Case("separable_conv_19", ops.separable_conv, separable(19)),
    Case("separable_conv_flow", ops.separable_conv_flow, separable(4), main=True),
]


def along_row(u):
    return [[u], [[0] * len(u)]]


def u_of(result):
    return result[0, 0, 0]


ROW_FLOW = along_row([1.5, 0, 9, 9, 0.5, 0])
ROW_WEIGHT = [3, 1, 1, 1, 1, 2]
ROW_IMAGES = ([[[0] * 6]] * 3, [[[0, 0, 0, 1, 0, 0]]] * 3)
GRID = torch.arange(16.0).view(4, 4)
GRID_FLOW = torch.zeros(2, 4, 4)
GRID_FLOW[:, 1, 1], GRID_FLOW[:, 1, 0] = torch.tensor([0.25, 0.5]), torch.tensor([2, 0])
GRID_FILTER = (torch.arange(1, 17) / 16).view(16, 1, 1).expand(16, 4, 4)
SQUARE = [[1, 2], [3, 4]]
SQUARE_FLOW = [[[0.25, 0.5], [-0.5, 0]], [[0.5, 0], [0, -1]]]
SEPARABLE = (SQUARE, [[[1]], [[3]]], [[[4]], [[1]]])


def projection_examples(name, module, inputs, unfilled, filled):
    yield Example(name, module(), inputs, unfilled, u_of)
    yield Example(f"{name}_filled", module(requires_grad=False), inputs, filled, u_of)


EXAMPLES = [
    Example("interpolation", ops.InterpolationModule(), (SQUARE, SQUARE_FLOW), [[2.25, 2], [0, 2]]),
    Example("interpolation_ch", ops.InterpolationChModule(7), (SQUARE, SQUARE_FLOW), [[2.25, 2], [0, 2]]),
    Example(
        "filter_interpolation",
        ops.FilterInterpolationModule(),
        (GRID, GRID_FLOW, GRID_FILTER),
        [4, 19.25],
        lambda result: result[0, 0, 1, :2],
    ),
    *projection_examples(
        "flow_projection",
        ops.FlowProjectionModule,
        (ROW_FLOW,),
        [0, -0.75, -0.75, 0, -0.5, -1 / 6],
        [-0.75, -0.75, -0.75, -0.625, -0.5, -1 / 6],
    ),
    *projection_examples(
        "depth_flow_projection",
        ops.DepthFlowProjectionModule,
        (ROW_FLOW, ROW_WEIGHT),
        [0, -1.125, -1.125, 0, -0.5, -0.1],
        [-1.125, -1.125, -1.125, -0.8125, -0.5, -0.1],
    ),
    *projection_examples(
        "weighted_flow_projection",
        ops.WeightedFlowProjectionModule,
        (ROW_FLOW, *ROW_IMAGES),
        [0, 0, 0, 0, -0.5, -1 / 6],
        [0, 0, 0, -0.25, -0.5, -1 / 6],
    ),
    *projection_examples(
        "min_depth_flow_projection",
        ops.minDepthFlowProjectionModule,
        (ROW_FLOW, ROW_WEIGHT),
        [0, -1.5, 0, 0, -0.5, 0],
        [-1.5, -1.5, -1, -1, -0.5, 0],
    ),
    Example(
        "min_depth_flow_projection_tie",
        ops.min_depth_flow_projection,
        (along_row([2.5, 1.25, 0.5, -1]), [1, 2, 2, 2]),
        [0, 0, -1.25, 0],
        u_of,
    ),
    Example(
        "adaptive_weight_interpolation",
        ops.AdaptiveWeightInterpolationModule(),
        ([[[0.2, 0.4, 0.6]]] * 3, [[[0.1, 0.2, 0.4]]] * 3, along_row([1] * 3), along_row([-1] * 3)),
        [[[0.2150621, 0.2535440, 0.3242744]]] * 3,
    ),
    Example("separable_conv", ops.SeparableConvModule(2), SEPARABLE, [54]),
    Example("separable_conv_flow", ops.SeparableConvFlowModule(2), SEPARABLE, [[[-0.3]], [[0.25]]]),
    Example(
        "separable_conv_flow_zero_sum",
        ops.separable_conv_flow,
        (SQUARE, [[[1]], [[-1]]], [[[-4]], [[-1]]]),
        [[[-0.3]], [[-2000]]],
    ),
]

# Defines that the launchers pass, chosen to reach every conditional branch of each file.
CUDA_BUILDS = [
    ("warps/warp.cpp", {"GROUP": 3, "FILTER_SIZE": 4, "ONE_GROUP": 1, "RESIDENT_BLOCKS": 3}),
    ("warps/warp.cpp", {"GROUP": 1, "SCATTER_PASS": 1}),
    ("projections/projection.cpp", {"GROUP": 3, "SCATTER_PASS": 2}),
    ("projections/holes.cpp", {}),
    ("splat/splat.cpp", {}),
    ("separable/separable.cpp", {"FILTER_SIZE": 51, "TAPS": 17, "GROUP": 3}),
    ("common/sums.cu", {}),
    ("splat/splat_tiles.cu", splat_tiles.tile_defines(channels=1, clamp=True)),
    ("warps/warp_tiles.cu", warp_tiles.tile_defines(filtered=True, size=2)),
    ("separable/separable_tiles.cu", separable_tiles.tile_defines(size=19, group=1)),
]

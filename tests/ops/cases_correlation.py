"""Cases for the cost volumes and local attention."""

from functools import partial

import torch
from op_case import Case, Example

import dain_ops as ops
from dain_ops.correlations import tiles
from dain_ops.correlations.geometry import Axis, Layout
from dain_ops.correlations.launch import window_defines
from dain_ops.correlations.tiling import tile_defines


def pair(first, second):
    return lambda draw: {first: draw.planes(low=-1), second: draw.planes(low=-1)}


def flownet(name, *options, main=False):
    return Case(name, lambda a, b: ops.correlation(a, b, *options), pair("a", "b"), main=main)


def sampler(name, main=False, **options):
    return Case(name, partial(ops.spatial_correlation_sample, **options), pair("input1", "input2"), main=main)


def similar(name, height, width, main=False):
    return Case(name, partial(ops.f_similar, kH=height, kW=width), pair("x_ori", "x_loc"), main=main)


def weighting(name, height, width, main=False):
    def draw_inputs(draw):
        weights = draw.uniform(draw.batch, draw.height, draw.width, height * width, low=-1)
        return {"x_ori": draw.planes(low=-1), "x_weight": weights}

    return Case(name, partial(ops.f_weighting, kH=height, kW=width), draw_inputs, main=main)


CASES = [
    flownet("correlation", 2, 1, 2, 1, 1, main=True),
    flownet("correlation_pwc", 4, 1, 4, 1, 1),
    flownet("correlation_strided", 3, 3, 2, 2, 2),
    flownet("correlation_cropped", 1, 1, 3, 1, 2),
    sampler("sampler", main=True, kernel_size=3, patch_size=3, stride=2, padding=1, dilation_patch=2),
    sampler("sampler_dilated", kernel_size=3, patch_size=3, stride=2, padding=5, dilation=2, dilation_patch=2),
    sampler(
        "sampler_pairs",
        kernel_size=(2, 3),
        patch_size=(11, 2),
        stride=(1, 3),
        padding=(0, 2),
        dilation=(3, 1),
        dilation_patch=(1, 3),
    ),
    similar("f_similar", 3, 4, main=True),
    weighting("f_weighting", 3, 4, main=True),
    weighting("f_weighting_tall", 10, 1),
]

STRIDED = Axis(taps=3, step=2, centre=1, window=3, stride=2)
CUDA_BUILDS = [
    ("correlations/correlation.cu", tile_defines(Axis(11, 1, 5), STRIDED, torch.float32, small_tiles=True)),
    ("correlations/correlation_quads.cu", tile_defines(STRIDED, Axis(4, 1, 2), torch.float32, small_tiles=True)),
    ("correlations/correlation_window.cpp", window_defines(STRIDED, STRIDED)),
    *(
        ("correlations/correlation_tiles.cu", blocks.defines)
        for last, kernels in ((True, slice(3)), (False, slice(1, 2)))
        for blocks in tiles.launch_configs(Layout(Axis(3, 1, 1), Axis(4, 1, 2), taps_last=last), (1, 8, 8, 8))[kernels]
    ),
]

A, B = [1, 2, 3], [4, 5, 6]
NOTHING = [[0, 0, 0]] * 3
SIMILARITIES = [[0, 4, 5], [8, 10, 12], [15, 18, 0]]


def unit_attention(module):
    def attend(x):
        layer = module(1, 1, 1, 3).to(x)
        for weight in layer.parameters():
            torch.nn.init.ones_(weight)
        return layer(x)

    return attend


EXAMPLES = [
    Example(
        "correlation", ops.Correlation(1, 1, 1, 1, 1), (A, B), [*NOTHING, [0, 8, 15], [4, 10, 18], [5, 12, 0], *NOTHING]
    ),
    Example("correlation_window", ops.Correlation(1, 3, 0, 1, 1), (A, B), [14 / 9, 32 / 9, 28 / 9]),
    Example(
        "sampler",
        ops.SpatialCorrelationSampler(patch_size=3, dilation_patch=2),
        (A, B),
        [NOTHING, [[0, 0, 12], [4, 10, 18], [6, 0, 0]], NOTHING],
    ),
    Example("f_similar", partial(ops.f_similar, kH=1, kW=3), (A, B), SIMILARITIES),
    Example("f_weighting", partial(ops.f_weighting, kH=1, kW=3), (A, SIMILARITIES), [14, 64, 84]),
    *(
        Example(module.__name__, unit_attention(module), (A,), [1.5752104, 2.8509371, 2.9522271])
        for module in (ops.LocalAttention, ops.TorchLocalAttention)
    ),
]

"""The GPU kernels that work in tiles. They sum in float32, so the matrix's float64 tests never reach them."""

from dataclasses import replace

import pytest
import torch
from cases_correlation import flownet, sampler, similar, weighting
from cases_warps import FLOW, filtered, separable
from op_case import WILD, Case, Draw, assert_agree, collect, deterministic

import dain_ops as ops

pytestmark = pytest.mark.gpu
DEVICE = "cuda"

CASES = {case.name: case for case in collect("CASES")}
SPLAT, FILTER = CASES["adaptive_weight_interpolation"], CASES["filter_interpolation"]
SEPARABLE = Case("separable_conv_51", ops.separable_conv, separable(51))
# Each with a channel count that takes it through the tiles, and does not divide into whole groups.
LANDING = [
    (SPLAT, 3),
    (CASES["adaptive_weight_interpolation_clamped"], 1),
    (FILTER, 10),
    (Case("filter_interpolation_3", ops.filter_interpolation, filtered(3), FLOW), 9),
    (CASES["interpolation"], 11),
]
SLIDING = [
    (SEPARABLE, 3),
    (CASES["separable_conv_19"], 8),
    (flownet("correlation_pwc", 4, 1, 4, 1, 1), 37),
    (sampler("sampler_even", kernel_size=3, patch_size=(7, 4), stride=2, padding=1), 5),
    (similar("f_similar_5", 5, 5), 37),
    (similar("f_similar_21", 21, 21), 5),
    (weighting("f_weighting_even", 3, 12), 67),
    (weighting("f_weighting_5", 5, 5), 67),
    (weighting("f_weighting_narrow", 1, 2), 3),
]


def each_of(cases):
    return pytest.mark.parametrize(("case", "channels"), cases, ids=[case.name for case, _ in cases])


def check(case, inputs, tolerance=2e-4):
    assert_agree(case.run(inputs), case.expected(inputs), tolerance)


@each_of(LANDING + SLIDING)
def test_sizes_around_a_tile(case, channels):
    for batch, height, width in [(1, 1, 1), (1, 2, 4), (3, 7, 2), (2, 8, 32), (1, 35, 68), (1, 17, 132), (1, 67, 88)]:
        check(case, case.inputs((batch, channels, height, width), torch.float32, DEVICE))


def wide_flow(kind, height, width):
    """Eighths of a pixel, so that float32 and float64 agree on where each pixel lands."""
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    inwards = torch.stack([width / 2 - columns, height / 2 - rows])[None]
    noise = Draw(1, 2, height, width).planes(low=-1)
    flows = {"scattered": 30 * noise, "shrinking": 0.7 * inwards, "one target": inwards, "growing": -0.45 * inwards}
    return ((flows[kind] * 8).round() / 8).float()


@pytest.mark.parametrize("kind", ["scattered", "shrinking", "one target", "growing"])
@each_of(LANDING)
def test_flows_that_overfill_a_window_or_a_cell(case, channels, kind):
    inputs = case.inputs((2, channels, 41, 70), torch.float32, DEVICE)
    for name, gain in zip(case.flows, (1, 2), strict=False):  # A splat goes only part of the way.
        inputs[name][1:] = gain * wide_flow(kind, 41, 70).to(DEVICE)
    check(case, inputs)


@each_of(LANDING)
def test_whole_pixel_and_wild_flows(case, channels):
    inputs = case.inputs((2, channels, 10, 36), torch.float32, DEVICE)
    for name in case.flows:
        inputs[name] = Draw(2, 2, 10, 36).planes(low=-4.5, high=4.5).round().float().to(DEVICE)
        spots = inputs[name].view(-1)[::19]
        spots.copy_(WILD.repeat(len(spots))[: len(spots)])
    check(case, inputs)


@each_of(LANDING + SLIDING)
def test_each_gradient_alone(case, channels):
    inputs = case.inputs((2, channels, 9, 36), torch.float32, DEVICE)
    every = case.run(inputs)
    for name in inputs:
        alone = replace(case, constants=tuple(inputs.keys() - {name})).run(inputs)
        assert_agree(alone, {"result": every["result"], name: every[name]}, 2e-5)


@each_of([(SPLAT, 3), (FILTER, 10), *SLIDING])
def test_a_nan_spreads_as_in_the_plain_kernels(case, channels):
    """float64 takes those."""
    for name in case.inputs().keys() - case.flows:
        inputs = case.inputs((1, channels, 24, 48), torch.float32, DEVICE)
        inputs[name][0, 0, 11, :21][-1] = torch.nan  # A narrow window has fewer taps than that.
        found, plain = case.run(inputs), case.run({key: tensor.double() for key, tensor in inputs.items()})
        for key, tensor in found.items():
            assert not (tensor.isnan() & ~plain[key].isnan()).any(), (name, key)
        assert found["result"].isnan().any() == plain["result"].isnan().any()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-3), (torch.bfloat16, 1.6e-2)], ids=str)
@each_of([(FILTER, 10), (SEPARABLE, 3)])
def test_half_types(case, channels, dtype, tolerance):
    check(case, case.inputs((1, channels, 9, 40), dtype, DEVICE), tolerance)


@each_of([(SPLAT, 3), (FILTER, 10), *SLIDING])
def test_deterministic_mode(case, channels):
    inputs = case.inputs((1, channels, 20, 68), torch.float32, DEVICE)
    with deterministic():
        first, second = case.run(inputs), case.run(inputs)
    assert_agree(first, second, 0)
    assert_agree(first, case.expected(inputs), 2e-4)


@pytest.mark.parametrize("forward_only", [False, True])
def test_deterministic_mode_for_one_pass_of_the_splat(forward_only):
    inputs = SPLAT.inputs((1, 3, 20, 68), torch.float32, DEVICE)

    def call(*leaves):
        with deterministic(forward_only):
            result = SPLAT.call(*leaves)
        torch.use_deterministic_algorithms(not forward_only)
        return result

    with deterministic(False):
        found = SPLAT.run(inputs, call)
    assert_agree(found, SPLAT.expected(inputs), 2e-4)

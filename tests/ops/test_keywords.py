"""Calls that were written against the original packages, with their names for the arguments."""

import inspect

import pytest
import torch
from op_case import Draw

import dain_ops as ops

DRAW = Draw(1, 3, 6, 8)
IMAGE, OTHER, FLOW, BACK, WEIGHT = DRAW.planes(), DRAW.planes(), DRAW.flow(), DRAW.flow(), DRAW.planes(1)
CALLS = [
    (ops.InterpolationModule(), (IMAGE, FLOW)),
    (ops.InterpolationChModule(ch=3), (IMAGE, FLOW)),
    (ops.FilterInterpolationModule(), (IMAGE, FLOW, DRAW.planes(16))),
    (ops.FlowProjectionModule(), (FLOW,)),
    (ops.DepthFlowProjectionModule(), (FLOW, WEIGHT)),
    (ops.minDepthFlowProjectionModule(), (FLOW, WEIGHT)),
    (ops.WeightedFlowProjectionModule(threshold=0.3), (FLOW, IMAGE, OTHER)),
    (ops.AdaptiveWeightInterpolationModule(), (IMAGE, OTHER, FLOW, BACK)),
    (ops.SeparableConvModule(filtersize=3), (DRAW.uniform(1, 3, 8, 10), IMAGE, OTHER)),
    (ops.SeparableConvFlowModule(filtersize=3), (DRAW.uniform(1, 3, 8, 10), IMAGE, OTHER)),
    (ops.Correlation(pad_size=2, kernel_size=1, max_displacement=2), (IMAGE, OTHER)),
    (ops.SpatialCorrelationSampler(patch_size=3), (IMAGE, OTHER)),
]


@pytest.mark.parametrize(("module", "inputs"), CALLS, ids=[type(module).__name__ for module, _ in CALLS])
def test_a_module_takes_numbered_inputs_and_its_own_names(module, inputs):
    numbered = {f"input{number}": tensor for number, tensor in enumerate(inputs, 1)}
    named = dict(zip(inspect.signature(module.forward).parameters, inputs, strict=False))
    assert torch.equal(module(**numbered), module(*inputs))
    assert torch.equal(module(**named), module(*inputs))


def test_the_static_methods_of_torch_local_attention():
    weights = ops.TorchLocalAttention.f_similar(x_theta=IMAGE, x_phi=OTHER, kh=3, kw=5)
    torch.testing.assert_close(weights, ops.f_similar(IMAGE, OTHER, 3, 5))
    result = ops.TorchLocalAttention.f_weighting(x_theta=IMAGE, x_phi=weights, kh=3, kw=5)
    torch.testing.assert_close(result, ops.f_weighting(IMAGE, weights, 3, 5))


def test_both_names_at_once_are_an_error():
    with pytest.raises(TypeError, match="input1 is another name for flow"):
        ops.FlowProjectionModule()(flow=FLOW, input1=BACK)


def test_a_call_by_the_original_names_compiles_as_one_graph():
    module = ops.InterpolationModule()
    compiled = torch.compile(lambda: module(IMAGE, input2=FLOW), fullgraph=True, backend="eager")
    assert torch.equal(compiled(), module(IMAGE, FLOW))

"""Bad arguments raise an error that names them."""

import pytest
import torch
from op_case import collect, each

import dain_ops as ops

MAIN = [case for case in collect("CASES") if case.main]
IMAGE, FLOW = torch.zeros(1, 3, 4, 5), torch.zeros(1, 2, 4, 5)


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        pytest.param(lambda tensor: tensor[0], ValueError, id="no batch"),
        pytest.param(lambda tensor: tensor.long(), TypeError, id="integers"),
        pytest.param(lambda tensor: tensor.numpy(), TypeError, id="array"),
        pytest.param(lambda tensor: tensor.to_sparse(), TypeError, id="sparse"),
    ],
)
@each("case", MAIN)
def test_each_input_is_checked(case, spoil, error):
    inputs = case.inputs(dtype=torch.float32)
    for name, tensor in inputs.items():
        with pytest.raises(error, match=rf"^{name} "):
            case.call(*{**inputs, name: spoil(tensor)}.values())


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        pytest.param(lambda tensor: tensor[:1], ValueError, id="batch"),
        pytest.param(lambda tensor: tensor[:, :, 1:], ValueError, id="size"),
        pytest.param(lambda tensor: tensor.double(), TypeError, id="dtype"),
        pytest.param(lambda tensor: tensor.to("meta"), ValueError, id="device"),
    ],
)
@each("case", [case for case in MAIN if len(case.inputs()) > 1])
def test_inputs_must_match(case, spoil, error):
    inputs = case.inputs(dtype=torch.float32)
    for name, tensor in list(inputs.items())[1:]:
        with pytest.raises(error, match=rf"\b{name} "):
            case.call(*{**inputs, name: spoil(tensor)}.values())


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("flow", lambda: ops.flow_projection(IMAGE)),
        ("flow", lambda: ops.interpolation(IMAGE, FLOW.half())),
        ("flow", lambda: ops.flow_projection(torch.zeros(()).expand(1, 2, 1, 2**24 + 1))),
        ("weight", lambda: ops.depth_flow_projection(FLOW, FLOW)),
        ("filter", lambda: ops.filter_interpolation(IMAGE, FLOW, IMAGE)),
        ("threshold", lambda: ops.weighted_flow_projection(FLOW, IMAGE, IMAGE, "0.1")),
        ("threshold", lambda: ops.weighted_flow_projection(FLOW, IMAGE, IMAGE, torch.nan)),
        ("t", lambda: ops.adaptive_weight_interpolation(IMAGE, IMAGE, FLOW, FLOW, t=1.5)),
        ("t", lambda: ops.adaptive_weight_interpolation(IMAGE, IMAGE, FLOW, FLOW, t=torch.tensor(0.5))),
        ("sigma_d", lambda: ops.adaptive_weight_interpolation(IMAGE, IMAGE, FLOW, FLOW, sigma_d=0)),
        ("Nw", lambda: ops.AdaptiveWeightInterpolationModule(Nw=5)),
        ("Prowindow", lambda: ops.AdaptiveWeightInterpolationModule(Prowindow=3)),
        ("filtersize", lambda: ops.SeparableConvModule(0)),
        ("vertical", lambda: ops.SeparableConvModule(3)(IMAGE, FLOW[..., 1:, 1:], FLOW[..., 1:, 1:])),
        ("image", lambda: ops.SeparableConvModule(51)(IMAGE, FLOW, FLOW)),
    ],
)
def test_bad_options(name, call):
    with pytest.raises((TypeError, ValueError), match=rf"^{name} "):
        call()


def test_too_many_elements_are_refused_before_any_copy():
    image, flow = (torch.zeros(()).expand(1, channels, 2**15, 2**14) for channels in (4, 2))
    with pytest.raises(ValueError, match=r"^image has 2147483648 elements"):
        ops.interpolation(image, flow)

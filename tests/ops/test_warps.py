"""What the matrix's random inputs do not reach: large holes, crowded targets and extreme weights."""

import pytest
import torch
from cases_warps import CASES, ROW_FLOW, ROW_WEIGHT
from op_case import DEVICES, Draw, assert_agree, backend, deterministic, each, tensor4

import dain_ops as ops

on_each_device = pytest.mark.parametrize("device", DEVICES)
on_each_backend = pytest.mark.parametrize("backend_name", ["native", "reference"])


@on_each_device
@on_each_backend
def test_worked_projection_gradients(backend_name, device):
    flow, weight = (tensor4(values, device).requires_grad_() for values in (ROW_FLOW, ROW_WEIGHT))
    with backend(backend_name):
        ops.depth_flow_projection(flow, weight)[0, 0, 0, 1].backward()
    assert flow.grad[0, 0, 0].tolist() == pytest.approx([-0.75, -0.25, 0, 0, 0, 0])
    assert weight.grad[0, 0, 0].tolist() == pytest.approx([-0.09375, 0.28125, 0, 0, 0, 0])


@on_each_device
@each("case", [case for case in CASES if case.name.endswith("_filled")])
def test_holes_fill_from_any_distance(case, device):
    inputs = case.inputs((2, 3, 97, 128), device=device)
    kept = Draw(2, 1, 97, 128).planes() < 0.004
    kept[1] = False  # A frame that is all hole.
    inputs["flow"] = inputs["flow"].where(kept.to(device), 1000)
    found = case.run(inputs)
    assert 0.2 < (found["result"][0] != 0).double().mean() < 1
    assert not found["result"][1].any()
    assert_agree(found, case.expected(inputs), 1e-11)


@on_each_device
@pytest.mark.parametrize("is_deterministic", [False, True])
@each("case", [case for case in CASES if case.main and case.flows])
def test_every_pixel_lands_on_one_target(case, is_deterministic, device):
    inputs = case.inputs((1, 3, 33, 70), device=device)
    rows, columns = torch.meshgrid(torch.arange(33), torch.arange(70), indexing="ij")
    for name in case.flows:
        inputs[name] = torch.stack([35.3 - columns.double(), 16.3 - rows.double()])[None].to(device)
    with deterministic(is_deterministic):
        found = case.run(inputs)
    assert_agree(found, case.expected(inputs), 1e-9)


@on_each_device
def test_deterministic_sums_keep_tiny_and_non_finite_terms(device):
    draw = Draw(1, 2, 12, 40)
    flow, weight = draw.flow(), draw.planes(1, 1, 2) * torch.logspace(-100, 100, 40, dtype=torch.float64)
    weight[0, 0, 8, 5], weight[0, 0, 8, 30] = torch.inf, torch.nan
    with deterministic():
        found = ops.depth_flow_projection(flow.to(device), weight.to(device))
    with backend("reference"):
        expected = ops.depth_flow_projection(flow, weight)
    assert expected.isnan().any()
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-9, atol=1e-12, equal_nan=True)


@on_each_device
@on_each_backend
def test_splat_holes_are_zero_unless_training(backend_name, device):
    # The images differ by nearly lambda_e, so every pixel has almost no confidence.
    image = torch.full((1, 3, 6, 6), 0.5, dtype=torch.float64, device=device)
    inputs = (image, image + 0.999 * 30 / 255, *[torch.zeros_like(image[:, :2])] * 2)
    module = ops.AdaptiveWeightInterpolationModule()
    with backend(backend_name):
        assert not module(*inputs).any()
        assert module.train()(*inputs).all()


@on_each_device
def test_splat_moves_a_dot_in_proportion_to_t(device):
    image1, image2 = torch.zeros(2, 1, 1, 9, 32, device=device)
    image1[..., 4, 8] = image2[..., 4, 24] = 1
    flow = torch.tensor([16.0, 0], device=device).view(1, 2, 1, 1).expand(1, 2, 9, 32)
    for t in (0, 0.25, 0.75, 1):
        result = ops.AdaptiveWeightInterpolationModule(t=t, clamp=True)(image1, image2, flow, -flow)
        assert result[0, 0, 4].argmax() == 8 + 16 * t

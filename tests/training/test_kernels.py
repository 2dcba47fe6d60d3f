"""A training step on the kernels against the same step in plain PyTorch."""

import dataclasses

import pytest
import torch
from dain.models import SIZES, Network
from dain.models.layers import Block
from dain.models.network import kernels, paths
from dain.models.network.fused.training_layers import Refine, with_fused_blocks

from dain.training import measures
from dain.training.batches import Batch
from dain.training.objective import Objective
from dain_ops.runtime import nvrtc

gpu = pytest.mark.gpu
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
in_each_type = pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", torch.float32, 1e-4),
        pytest.param("cuda", torch.float32, 0.05, marks=gpu),  # Its convolutions round to TF32.
        pytest.param("cuda", torch.bfloat16, 0.15, marks=gpu),
    ],
)


def assert_alike(found, expected, tolerance):
    for one, other in zip(found, expected, strict=True):
        assert one.shape == other.shape
        assert (one - other).norm() <= tolerance * other.norm()


def with_gradients(results, inputs):
    generator = torch.Generator().manual_seed(1)
    weights = [torch.randn(result.shape, generator=generator).to(result) for result in results]
    return [*results, *torch.autograd.grad(results, inputs, weights)]


@in_each_type
@pytest.mark.parametrize(
    ("counts", "layout", "size"),
    [((5, 16), (24, 2, 8), (9, 7)), ((8,), (16, 1, None, 2), (10, 6)), ((3,), (24, 0, 8), (160, 150))],
    ids=["padded inputs", "strided", "more cells than lanes"],
)
def test_a_fused_block_matches_the_plain_one(device, dtype, tolerance, counts, layout, size):
    torch.manual_seed(0)
    block = Block(sum(counts), *layout).to(device)
    with torch.no_grad():
        for parameter in block.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    parts = [torch.randn(2, count, *size, device=device, requires_grad=True) for count in counts]
    fused = with_fused_blocks(torch.nn.Sequential(block), dtype)[0]
    assert not isinstance(fused, Block)
    inputs = [*parts, *block.parameters()]
    assert_alike(with_gradients([fused(*parts)], inputs), with_gradients([block(*parts)], inputs), tolerance)


@in_each_type
@pytest.mark.parametrize(("channels", "size"), [(32, (5, 7)), (24, (1, 2))])
def test_fused_refinement_matches_the_plain_one(device, dtype, tolerance, channels, size):
    torch.manual_seed(0)
    coarse = torch.randn(2, 5, *size, device=device, requires_grad=True)
    prediction = torch.randn(2, 4 * channels, *size, device=device, dtype=dtype, requires_grad=True)
    found, expected = (
        with_gradients(refine(coarse, prediction, 4), [coarse, prediction]) for refine in (Refine.apply, paths.refine)
    )
    assert_alike(found, expected, tolerance / 10)


@on_each_device
def test_the_measures_match_their_references(device, monkeypatch):
    result, truth = torch.rand(2, 2, 3, 11, 37, generator=torch.Generator().manual_seed(0)).to(device)
    result.requires_grad_()
    outcomes = []
    for backend in ("native", "reference"):
        monkeypatch.setenv("DAIN_OPS_BACKEND", backend)
        for measure in (measures.laplacian(result), measures.charbonnier_between(result, truth)):
            outcomes += with_gradients([measure], [result])
    assert_alike(outcomes[:4], outcomes[4:], 1e-5)


@on_each_device
@pytest.mark.parametrize("synthesis", [(32, 2), (20, 1)], ids=["whole vectors", "odd width"])
def test_a_step_has_the_plain_loss_and_gradient(device, synthesis, monkeypatch):
    torch.manual_seed(0)
    model = Network(dataclasses.replace(SIZES["fast"], synthesis=synthesis)).to(device)
    frames = torch.nn.functional.interpolate(torch.rand(2, 9, 9, 9), size=64, mode="bilinear").unflatten(1, (3, 3))
    parts = frames, torch.tensor([0.3, 0.5]), torch.randn(1, 3, 2, 64, 64), torch.rand(2, 1, 64, 64) < 0.1
    batch = Batch(*(part.to(device) for part in parts))
    outcomes = []
    for backend in ("native", "reference"):
        monkeypatch.setenv("DAIN_OPS_BACKEND", backend)
        loss = Objective(model, 0.01)(batch, torch.ones((), device=device))
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        outcomes.append([loss, torch.cat([gradient.flatten() for gradient in gradients])])
    assert_alike(*outcomes, 0.01 if device == "cpu" else 0.2)


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize(
    ("source", "scalar", "name"),
    [
        (kernels.LIBRARY.csrc / kernels.LAYERS_SOURCE, "float", b"relu_gradient"),
        (kernels.LIBRARY.csrc / kernels.LAYERS_SOURCE, "bfloat16", b"relu_gradient"),
        (measures.LAPLACIAN.source, "float", b"laplacian"),
    ],
    ids=["layers in float", "layers in bfloat16", "measures"],
)
def test_the_kernels_compile_for_gpus(architecture, source, scalar, name):
    assert name in nvrtc.compile_source(source, architecture, (f"SCALAR={scalar}",))

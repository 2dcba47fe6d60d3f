"""A training step on the kernels against the same step in plain PyTorch."""

import dataclasses

import pytest
import torch

from dain.models import SIZES, Network
from dain.models.layers import Block
from dain.models.network.paths import plain as paths
from dain.models.network.training.layers import Refine, with_fused_blocks
from dain.training.batches import Batch
from dain.training.losses import measures
from dain.training.losses.objective import objective_for
from dain.training.losses.perception import Perception
from dain.training.recipe import default_recipe
from dain.training.scenes.compositing import Layers, Materials, Poses, composite
from dain_ops.runtime.rtc.builds import compile_source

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


def random_batch(device, size=64):
    """One scene and one real triplet."""
    frames = torch.nn.functional.interpolate(torch.rand(2, 9, 9, 9), size=size, mode="bilinear").unflatten(1, (3, 3))
    motion = torch.randn(2, 1, 2, size, size), torch.randn(1, 4, size, size), torch.randn(2, 2, 1, 1)
    covered = torch.rand(2, 1, size, size) < 0.1
    overlays = covered.float().expand(2, 3, size, size), torch.zeros(2, 2, 1, 1), covered.float()
    return Batch(*(part.to(device) for part in (frames, torch.tensor([0.3, 0.5]), frames[:, ::2], *motion, *overlays)))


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
def test_a_step_has_the_plain_loss_and_gradient(device, synthesis, resnet, monkeypatch):
    torch.manual_seed(0)
    model = Network(dataclasses.replace(SIZES["fast"], synthesis=synthesis).with_all_stages()).to(device)
    batch = random_batch(device)
    objective = objective_for(
        model, default_recipe("fast", False, True), Perception(resnet, batch.t.device, torch.float32)
    )
    outcomes = []
    for backend in ("native", "reference"):
        monkeypatch.setenv("DAIN_OPS_BACKEND", backend)
        torch.manual_seed(1)
        loss = objective(batch, torch.ones((), device=device))
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        outcomes.append([loss, torch.cat([gradient.flatten() for gradient in gradients])])
    assert_alike(*outcomes, 0.01 if device == "cpu" else 0.2)


@on_each_device
@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf"), 1e30])
@pytest.mark.parametrize(
    "block",
    [
        "motion.encoder_eighth",
        "motion.search.key",
        "motion.update",
        "rendering.refine_eighth",
        "rendering.refine_quarter",
        "rendering.synthesis",
    ],
)
def test_wild_weights_go_through_a_step_and_show_in_it(device, block, value):
    torch.manual_seed(0)
    model = Network(SIZES["fast"].with_all_stages()).to(device)
    model.get_submodule(block).head.bias.data[:] = value
    loss = objective_for(model, default_recipe("fast", False, True))(
        random_batch(device, 32), torch.ones((), device=device)
    )
    loss.backward()
    gradients = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    assert value == 1e30 or not (loss + gradients.sum()).isfinite()


@on_each_device
@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e30])
def test_wild_poses_spoil_only_their_own_scene(device, value):
    materials = Materials(
        torch.rand(1, 3, 8, 8, device=device), torch.full((1, 2, 8, 8), 255, dtype=torch.uint8, device=device)
    )
    layers = Layers(
        *(
            torch.full((2, 1, count), fill, device=device)
            for count, fill in [
                (1, 1.0),
                (10, 0.1),
                (1, 0.0),
                (1, 0.0),
                (1, 0.0),
                (2, 0.0),
                (3, 1.0),
                (3, 0.0),
                (1, 1.0),
                (1, 0.0),
            ]
        )
    )
    centre = torch.tensor([4.0, value], device=device).view(2, 1, 1, 1).repeat(1, 2, 1, 2)
    poses = Poses(centre, torch.eye(2, device=device).flatten().repeat(2, 2, 1, 1), torch.ones_like(centre[..., :1]))
    frames, _ = composite(materials, layers, poses, poses, 16)
    assert frames[0].isfinite().all() and frames[0].std() > 0.1


def test_the_kernels_compile_for_gpus(architecture):
    assert b"laplacian" in compile_source(measures.LAPLACIAN.source, architecture, ("SCALAR=float",))

"""The paper's network: its layout, its wiring, its loader, and that it learns."""

import copy
import hashlib

import pytest
import torch
from torch.nn import functional as F

from dain.errors import InputError
from dain.loading import load_model
from dain.models.paper import PaperDain, load_published_state
from dain.models.paper.paper_dain import margins
from dain.models.paper.pwc_net import warp

# Of one line "key shape dtype" for each entry of the authors' network, in its order.
PUBLISHED_LAYOUT_SHA256 = "a48d868f6e49fb875d555a98ae35602c47f64f146032bf20d0013e60b7fa49d7"


@pytest.fixture(scope="module")
def untrained():
    torch.manual_seed(0)
    return PaperDain()


@pytest.fixture
def model(untrained):
    return copy.deepcopy(untrained)


def picture(batch, channels, height, width):
    coarse = torch.rand(batch, channels, height // 6, width // 6, generator=torch.Generator().manual_seed(1))
    return F.interpolate(coarse, (height, width), mode="bilinear")


def test_keys_and_shapes_are_the_published_ones(untrained):
    lines = [
        f"{key} {'x'.join(map(str, tensor.shape))} {str(tensor.dtype).removeprefix('torch.')}"
        for key, tensor in untrained.state_dict().items()
    ]
    assert len(lines) == 954
    assert sum(parameter.numel() for parameter in untrained.parameters()) == 24_031_656
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest() == PUBLISHED_LAYOUT_SHA256


def test_padding_follows_the_authors_demos():
    assert [margins(size, training=False) for size in (1, 256, 448, 1080)] == [(63, 64), (32, 32), (32, 32), (36, 36)]
    assert [margins(size, training=True) for size in (256, 448, 61)] == [(0, 0), (0, 0), (1, 2)]


def test_feature_warp_drops_samples_that_touch_the_outside():
    flow = torch.tensor([0.25, 0.0]).view(1, 2, 1, 1).expand(1, 2, 2, 3)
    features = torch.tensor([2.0, 4, 8]).expand(1, 1, 2, 3)
    torch.testing.assert_close(warp(features, flow, 2)[0, 0, 0], torch.tensor([3.0, 6, 0]))


@torch.no_grad()
def test_known_flow_moves_colour_and_alpha_by_each_items_time(model):
    """With the heads silenced, both flows are 8 pixels to the right, and the result is a blend of two shifts."""
    for name, parameter in model.named_parameters():
        if name.endswith(("flow2.weight", "dc_conv7.weight", "filter1.2.weight", "filter2.2.weight", "5.0.weight")):
            parameter.zero_()
    model.flownets.dc_conv7.bias[0] = 8 / 20
    first, second = picture(4, 4, 37, 50).chunk(2)
    times = torch.tensor([0.25, 1])
    motion = model.estimate(model.encode(first), model.encode(second))
    result = model.render(motion, times)

    assert result.shape == first.shape
    for item, t in enumerate(times.tolist()):
        expected = (1 - t) * first[item].roll(int(8 * t), 2) + t * second[item].roll(int(8 * (1 - t)), 2)
        torch.testing.assert_close(result[item, ..., 8:], expected[..., 8:], rtol=0, atol=1e-4)
    flow, inverse_depth = model.flow_and_depth(motion)
    torch.testing.assert_close(flow, torch.tensor([8.0, 0]).view(1, 2, 1, 1).expand(2, 2, 37, 50))
    assert inverse_depth.shape == (2, 1, 37, 50)
    assert (inverse_depth > 0).all()


def test_synthesis_sees_its_inputs_in_the_published_order_and_every_part_learns(model):
    seen = []
    model.rectifyNet.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    first, second = picture(2, 3, 64, 64).chunk(2)
    motion = model.estimate(model.encode(first), model.encode(second))
    (model.render(motion, 0.25) - first).abs().mean().backward()

    blend, colour0, colour1, flow0, flow1, *filters, context0, context1 = seen[0].split(
        [3, 3, 3, 2, 2, 16, 16, 196, 196], 1
    )
    torch.testing.assert_close(blend, 0.75 * colour0 + 0.25 * colour1)
    torch.testing.assert_close(filters, [side.filters for side in motion])
    torch.testing.assert_close([context0[:, :3], context1[:, :3]], [colour0, colour1])
    torch.testing.assert_close([colour0, colour1], [first, second], rtol=0, atol=0.1)
    for projected, elapsed, side in zip((flow0, flow1), (0.25, 0.75), motion, strict=True):
        torch.testing.assert_close(projected.mean((2, 3)), -elapsed * side.flow.mean((2, 3)), rtol=0.2, atol=1e-4)
    without_gradient = [name for name, p in model.named_parameters() if p.grad is None]
    assert without_gradient == ["flownets.deconv2.weight", "flownets.deconv2.bias"]
    for part in model.children():
        assert next(part.parameters()).grad.abs().sum() > 0


def test_a_checkpoint_in_the_published_format_loads_and_runs(untrained, tmp_path):
    state = {key: value for key, value in untrained.state_dict().items() if "num_batches" not in key}
    torch.save({**state, "stray": torch.zeros(1)}, tmp_path / "best.pth", _use_new_zipfile_serialization=False)
    with pytest.warns(UserWarning, match="stray"):
        loaded = load_model("dain", weights=tmp_path / "best.pth")
    torch.testing.assert_close(loaded.state_dict(), untrained.state_dict(), rtol=0, atol=0)
    frame = picture(1, 3, 19, 23)
    torch.testing.assert_close(loaded(frame, frame), frame, rtol=0, atol=0.1)
    with pytest.raises(InputError, match="--weights"):
        load_model("dain")


def test_only_entries_without_effect_may_be_missing(model):
    state = {key: value + 1 for key, value in model.state_dict().items() if "deconv2" not in key}
    assert load_published_state(model, {**state, "extra": torch.zeros(1)}) == ["extra"]
    assert torch.equal(model.depthNet[1].running_mean, torch.ones(128))
    del state["depthNet.1.running_var"]
    with pytest.raises(ValueError, match=r"lacks 1 of .*: depthNet\.1\.running_var$"):
        load_published_state(model, state)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (torch.zeros(2), r"has shape \(2,\)"),
        (torch.zeros(1, dtype=torch.int32), "holds torch.int32"),
        (torch.zeros(1, device="meta"), "is not a plain tensor"),
        ([0.0], "is not a plain tensor"),
    ],
)
def test_a_wrong_entry_is_named_and_nothing_is_loaded(untrained, entry, message):
    state = {**untrained.state_dict(), "depthNet.0.bias": torch.ones(128), "depthNet.4.bias": entry}
    with pytest.raises(ValueError, match=f"depthNet.4.bias {message}"):
        load_published_state(untrained, state)
    assert not untrained.depthNet[0].bias.any()


@pytest.mark.gpu
def test_loss_falls_in_a_short_run(model):
    scene = picture(2, 3, 64, 72).cuda()
    first, middle, last = (scene[..., start : start + 64] for start in (0, 4, 8))
    optimizer = torch.optim.Adam(model.cuda().parameters())
    losses = []
    for step in range(40):
        optimizer.param_groups[0]["lr"] = 1e-4 * min(1, (step + 1) / 10)
        loss = (model.render(model.estimate(model.encode(first), model.encode(last)), 0.5) - middle).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert max(losses[-5:]) < 0.8 * losses[0], losses


@pytest.mark.gpu
@torch.no_grad()
def test_gpu_agrees_with_cpu(model):
    first, second = picture(2, 4, 45, 70).chunk(2)
    expected = model.eval()(first, second, 0.3)
    torch.testing.assert_close(model.cuda()(first.cuda(), second.cuda(), 0.3).cpu(), expected, rtol=0, atol=0.01)
    with torch.autocast("cuda", torch.bfloat16):
        assert (model(first.cuda(), second.cuda(), 0.3).cpu() - expected).abs().mean() < 0.01

"""The fused stream against the plain modules."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import dain
from dain.models import Interpolator, Splat
from dain.models.graphs import can_capture
from dain.models.network.motion.fused import FusedMotion
from dain.models.network.rendering.pixels import PixelWork
from dain.models.network.training.pixels import FusedPixelWork


def psnr(a, b):
    return -10 * float((a.cpu() - b.cpu()).square().mean().clamp(min=1e-20).log10())


@pytest.fixture
def precision(device):
    """A CPU's default may be bfloat16, whose rounding would hide small faults."""
    return "float32" if device.type == "cpu" else None


def moving_frames(picture, height, width, channels, count=5):
    """A pan, with a patch that stays still."""
    wide = picture(height + 2 * count, width + 3 * count)
    wide = torch.cat([wide, wide[:, :1].flip(2)], 1)[:, :channels]
    frames = [wide[..., 2 * i : 2 * i + height, 3 * i : 3 * i + width].clone() for i in range(count)]
    for frame in frames:
        frame[..., : height // 3, width // 2 :] = frames[0][..., : height // 3, width // 2 :]
    return frames


@pytest.mark.parametrize("shape", [(72, 104, 3), (45, 67, 4), (1, 1, 3), (9, 3, 3), (24, 1100, 3)])
@pytest.mark.parametrize("renderer", ["network", "splat"])
def test_stream_matches_the_plain_network(restless_network, picture, device, precision, shape, renderer):
    model = restless_network if renderer == "network" else Splat(restless_network.motion)
    frames = moving_frames(picture, *shape)
    times = [0.5, 0.2, 0.9, 0.5]
    expected = [
        model.render(model.estimate(model.encode(first), model.encode(second)), t)
        for first, second, t in zip(frames, frames[1:], times, strict=False)
    ]
    stream = model.to(device).stream(precision=precision)
    assert stream.fused == ("encode", "estimate", "render")
    stream.push(frames[0].to(device))
    # Four pairs, so that on a GPU both slots' graphs are captured and one is replayed.
    for frame, t, plain in zip(frames[1:], times, expected, strict=True):
        stream.push(frame.to(device))
        result = stream.render(t)
        assert result.shape == plain.shape
        if renderer == "splat" and plain[0, 0].numel() > 1000:  # Another processor's rounding may tip a few pixels.
            errors = (result.cpu() - plain).abs().amax(1, keepdim=True)
            result = torch.where(errors > errors.flatten().topk(5).values[-1], plain, result.cpu())
        # Random flows tear holes in a splat, and half precision moves their edges.
        assert psnr(result, plain) > (80 if device.type == "cpu" else 40 if renderer == "network" else 36)


def windows(stream, frames):
    """Pushes five frames at uneven times, and renders each pair with all the neighbours that it has."""
    for frame in frames[:3]:
        stream.push(frame)
    yield stream.render_curved(0.5, None, 1.0).clone()
    for frame, moment in zip(frames[3:], [(0.3, 1.0, 0.5), (0.8, 2.0, 1.5)], strict=True):
        stream.push(frame)
        yield stream.render_curved(*moment).clone()
    yield stream.render_curved(0.5, 0.7, None).clone()
    yield stream.render(0.5).clone()


@pytest.mark.parametrize(
    ("shape", "scale"), [((72, 104, 3), 1), ((45, 67, 4), 0.5), ((130, 150, 3), 0.25), ((1, 2, 3), 0.5)]
)
def test_curves_and_scales_match_the_plain_network(
    restless_network, picture, device, precision, shape, scale, monkeypatch
):
    frames = moving_frames(picture, *shape)
    with monkeypatch.context() as patch:
        patch.setattr(restless_network, "encode", restless_network.motion.encode, raising=False)
        plain = restless_network.stream(scale=scale, curves=True)
        assert plain.fused == ()
        expected = list(windows(plain, frames))
    stream = restless_network.to(device).stream(scale=scale, curves=True, precision=precision)
    for _ in range(3):  # On a GPU, this meets every slot's graphs.
        for result, truth in zip(windows(stream, [frame.to(device) for frame in frames]), expected, strict=True):
            assert result.shape == frames[0].shape
            assert psnr(result, truth) > (80 if device.type == "cpu" else 36)


@pytest.mark.parametrize("scale", [0.5, 0.25])
def test_packed_frames_keep_sixteen_bits_and_bright_light(picture, device, precision, scale, monkeypatch):
    frames = [4.5 * frame.to(device) - 0.8 for frame in moving_frames(picture, 90, 134, 3)]
    model = dain.load_model("fast", device)
    options = {"scale": scale, "curves": True, "precision": precision}
    expected = list(windows(model.stream(**options), frames))
    monkeypatch.setattr("dain.models.network.stream._FEWEST_PIXELS_TO_PACK", 0)
    stream = model.stream(**options)
    for result, truth in zip(windows(stream, frames), expected, strict=True):
        assert psnr(result, truth) > (70 if device.type == "cpu" else 36)
    assert 0 < (stream.render(1.0) - frames[-1]).abs().max() < 0.25 / 65535


@pytest.mark.parametrize(("scale", "skips", "lowest_psnr"), [(1, False, 65), (1, True, 55), (0.25, True, 55)])
@pytest.mark.parametrize("feature", ["has_amx", "has_bfloat16_vectors"])
def test_a_cpu_that_multiplies_bfloat16_renders_in_it(picture, monkeypatch, feature, scale, skips, lowest_psnr):
    frames, model = moving_frames(picture, 90, 134, 3), dain.load_model("fast")
    model.rendering.skipping = skips  # Rounding can tip a tile from easy to hard.
    options = {"scale": scale, "curves": True}
    monkeypatch.setattr("dain.models.network.model.has_amx", lambda: False)
    monkeypatch.setattr("dain.models.network.model.has_bfloat16_vectors", lambda: False)
    assert model.precisions == ("float32",)
    expected = list(windows(model.stream(**options), frames))
    monkeypatch.setattr(f"dain.models.network.model.{feature}", lambda: True)
    assert model.precisions == ("bfloat16", "float32") and dain.load_model("splat").precisions == ("float32",)
    for result, truth in zip(windows(model.stream(**options), frames), expected, strict=True):
        assert lowest_psnr < psnr(result, truth) < 110
    assert all(map(torch.equal, windows(model.stream(**options, precision="float32"), frames), expected))


def test_one_tensor_can_bring_the_frames_and_take_the_results(restless_network, picture, device):
    frames = [frame.to(device) for frame in moving_frames(picture, 40, 56, 3)]
    own, lent, room = restless_network.to(device).stream(), restless_network.stream(), torch.empty_like(frames[0])
    lent.lend(room)
    for index, frame in enumerate(frames):
        own.push(frame)
        lent.push(room.copy_(frame) if index % 2 else frame)
        assert index == 0 or (lent.render(0.5) is room and torch.equal(room, own.render(0.5)))


@pytest.mark.parametrize(("channels", "holding"), [(3, True), (4, True), (3, False)])
def test_training_kernels_match_autograd(restless_network, picture, device, channels, holding):
    frames = [frame.to(device) for frame in moving_frames(picture, 40, 56, channels, count=3)]
    network = restless_network.to(device)
    motion = network.estimate(network.encode(torch.cat(frames[:2])), network.encode(torch.cat(frames[1:])))
    rolls = 9 * torch.randn(2, 2, 5, 7) * (torch.rand(2, 1, 5, 7) < 0.5)
    motion = motion._replace(overlay_velocity=rolls.to(device) if holding else None)
    t = torch.tensor([0.5, 0.2], device=device).view(2, 1, 1, 1)
    shapes = [(2, 5, 10, 14), (2, 5, 20, 28), (2, 32, 20, 28)]
    # Large enough to leave the frame and to meet the limit on flows.
    inputs = [
        (scale * torch.randn(shape)).to(device).requires_grad_()
        for scale, shape in zip((9, 14, 1), shapes, strict=True)
    ]
    weights = torch.randn(3, 2, channels, 40, 56).to(device)
    results = []
    for work in (PixelWork(motion, t, holding), FusedPixelWork(motion, t, holding)):
        rough, close = work.draft(inputs[0], 4), work.draft(inputs[1], 2)
        pictures = torch.stack([rough.blend, close.blend, work.finish(*inputs[1:])])
        described = [rough.quads, close.quads, close.departure, close.holding]
        results.append([pictures, *described, *torch.autograd.grad(pictures, inputs, weights)])
    for plain, fused in zip(*results, strict=True):
        assert (fused - plain).norm() < 2e-3 * plain.norm()


@pytest.mark.parametrize("name", ["fast", "fine"])
def test_shipped_weights_in_half_precision_stay_within_50_db(picture, device, name):
    frames = moving_frames(picture, 270, 480, 3, count=2)
    plain = Interpolator.forward(dain.load_model(name), *frames, 0.5)
    stream = dain.load_model(name, device).stream()
    for frame in frames:
        stream.push(frame.to(device))
    assert psnr(stream.render(0.5).clamp(0, 1), plain) > 50


def test_a_pair_gives_the_same_bits_whatever_came_before(restless_network, picture, device):
    first, second, third = (frame.to(device) for frame in moving_frames(picture, 64, 96, 3, count=3))
    stream = restless_network.to(device).stream()
    results = []
    for frames in ([first, second], [third, first, second], [first, second]):
        for frame in frames:
            stream.push(frame)
        results.append(stream.render(0.3).clone())
        stream.render(0.8)
    assert torch.equal(results[0], results[1]) and torch.equal(results[0], results[2])


@pytest.mark.parametrize(("backend", "captures"), [("native", True), ("cudaMallocAsync", False)])
def test_graphs_are_captured_only_under_torchs_own_allocator(monkeypatch, backend, captures):
    monkeypatch.delenv("PYTORCH_NO_CUDA_MEMORY_CACHING", raising=False)
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: backend)
    assert can_capture(torch.device("cuda")) == captures


@pytest.mark.gpu
@pytest.mark.parametrize(
    "variable", [{"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}]
)
def test_a_stream_works_without_the_caching_allocator(variable):
    """torch reads the variable only once, so another process is needed."""
    script = """
import dain, torch
stream, frame = dain.load_model("fast", "cuda").stream(), torch.rand(1, 3, 40, 56).cuda()
for _ in range(3):
    stream.push(frame)
assert all(torch.equal(stream.render(0.5), frame) for _ in range(3))
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | variable, cwd=Path(__file__).parents[2], check=True)


def test_each_frame_is_encoded_once_and_each_pair_estimated_once(restless_network, picture, monkeypatch):
    calls = []
    for name in ("encode", "estimate"):
        step = getattr(FusedMotion, name)
        monkeypatch.setattr(FusedMotion, name, lambda *a, step=step: (calls.append(step.__name__), step(*a)))
    stream = restless_network.stream()
    for index, frame in enumerate(moving_frames(picture, 32, 32, 3, count=4)):
        stream.push(frame)
        for eighth in range(1, 8) if index else ():
            stream.render(eighth / 8)
    assert (calls.count("encode"), calls.count("estimate")) == (4, 3)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e30])
def test_wild_values_do_not_outlive_their_frame(restless_network, picture, device, value):
    first, second = (frame.to(device) for frame in moving_frames(picture, 40, 56, 3, count=2))
    stream = restless_network.to(device).stream()
    for frame in (first, torch.full_like(first, value)):
        stream.push(frame)
    stream.render(0.5)
    for frame in (first, second):
        stream.push(frame)
    assert stream.render(0.5).isfinite().all()


def test_misuse_is_named(restless_network):
    stream = restless_network.stream()
    stream.push(torch.rand(1, 3, 16, 16))
    with pytest.raises(ValueError, match="two frames"):
        stream.render(0.5)
    with pytest.raises(ValueError, match="earlier ones"):
        stream.push(torch.rand(1, 3, 16, 24))
    with pytest.raises(ValueError, match="float32"):
        stream.push(torch.rand(1, 3, 16, 16).double())
    stream.push(torch.rand(1, 3, 16, 16))
    with pytest.raises(ValueError, match="t must"):
        stream.render(1.5)

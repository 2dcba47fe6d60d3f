"""The network in nothing but PyTorch, as it runs on a device that has none of our kernels."""

import itertools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import dain
from dain.models.network.common.filters import AdaptiveWarp
from dain.models.network.motion.plain import match
from dain.models.network.paths.plain import project
from dain.models.network.plain_stream import PlainStream


def psnr(a, b):
    return -10 * float((a.cpu() - b.cpu()).square().mean().clamp(min=1e-20).log10())


@pytest.fixture
def use_reference(monkeypatch):
    return lambda: monkeypatch.setenv("DAIN_OPS_BACKEND", "reference")


def adaptive_warp(frames, *arguments):
    return AdaptiveWarp(frames)(*arguments)


STEPS = {
    "match": (match, [(1, (2, 48, 11, 19)), (1, (2, 48, 11, 19))]),
    "match in one cell": (match, [(1, (1, 48, 1, 1)), (1, (1, 48, 1, 1))]),
    "project": (lambda state: project(state, state.new_full((1, 1, 1, 1), 0.3), 3)[0], [(2, (2, 8, 9, 14))]),
    "adaptive warp": (adaptive_warp, [(1, (2, 4, 16, 24)), (7, (2, 2, 16, 24)), *2 * [(0.3, (2, 1, 16, 24))]]),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_has_the_values_and_gradients_of_the_op_that_it_stands_in_for(name, device, use_reference):
    torch.manual_seed(0)
    step, sizes = STEPS[name]
    inputs = [(spread * torch.randn(shape)).to(device).requires_grad_() for spread, shape in sizes]
    expected = step(*inputs)
    use_reference()
    found, weights = step(*inputs), torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, inputs, weights) for result in (found, expected)]
    for plain, native in zip((found, *gradients[0]), (expected, *gradients[1]), strict=True):
        assert (plain - native).norm() < 1e-3 * native.norm()


def test_a_pair_takes_few_calls_and_its_ends_are_exact(picture, use_reference):
    class Counter(TorchDispatchMode):
        calls = 0

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            self.calls += 1
            return op(*args, **(kwargs or {}))

    use_reference()
    model, frame = dain.load_model("fast"), torch.empty(1, 3, 360, 640, device="meta")
    wide = picture(45, 73)
    for t, end in enumerate((wide[..., :67], wide[..., 6:])):
        assert torch.equal(model(wide[..., :67], wide[..., 6:], t), end)
    model.to("meta")(frame, frame, 0.5)  # This call also makes the constants.
    with Counter() as counter:
        model(frame, frame, 0.5)
    assert 1000 < counter.calls <= 3000


def windows(stream, frames):
    """Every slot meets every kind of window, so that on a GPU each graph is captured and then replayed."""
    for frame in frames[:3]:
        stream.push(frame)
    for index in range(3, 10):
        stream.push(frames[index % len(frames)])
        yield stream.render_curved(index / 11, 1.0, index / 5).clone()
        if index % 2:
            yield stream.render_curved(0.5, 2.0, None).clone()
            yield stream.render(0.25).clone()


@pytest.mark.parametrize(("name", "scale", "channels"), [("fast", 1, 3), ("fast", 0.5, 4)])
def test_the_stream_agrees_with_the_kernels(picture, device, use_reference, name, scale, channels):
    wide = torch.cat([picture(75, 130), torch.ones(1, 1, 75, 130)], 1)[:, :channels]
    frames = [(1 - shift / 90) * wide[..., shift : shift + 110] for shift in (0, 3, 8, 15, 9, 2)]
    model = dain.load_model(name)
    expected = list(windows(model.stream(scale=scale, curves=True, precision="float32"), frames))
    use_reference()
    stream = model.to(device).stream(scale=scale, curves=True)
    assert isinstance(stream, PlainStream) and model.precisions[0] == ("float32" if device.type == "cpu" else "float16")
    for result, truth in zip(windows(stream, [frame.to(device) for frame in frames]), expected, strict=True):
        assert psnr(result, truth) > (70 if device.type == "cpu" else 42)


def test_the_stream_leaves_out_only_the_work_that_a_pair_does_not_need(picture, device, use_reference):
    """A still picture, a pan under a crosshair, a flash, and a still picture again."""
    wide = picture(72, 150).to(device)
    frames = [wide[..., shift : shift + 112].clone() for shift in (0, 0, 0, 9, 18, 18, 18, 18)]
    frames[5] *= 0.5
    for frame in frames:
        frame[..., 30, 20:90] = 1
    use_reference()
    model, seen = dain.load_model("fast", device), []
    stream = model.stream(precision="float32")
    stream.push(frames[0])
    for first, second in itertools.pairwise(frames):
        stream.push(second)
        assert psnr(stream.render(0.4).clamp(0, 1), model(first, second, 0.4)) > (90 if device.type == "cpu" else 55)
        seen.append(stream._needs[(stream._pushed - 1) % 2]()[:2])
    assert seen == 2 * [(False, False)] + 2 * [(True, False)] + 2 * [(True, True)] + [(False, False)]


def test_a_draft_stream_agrees_with_the_kernels(picture, device, use_reference):
    wide, model, results = picture(75, 130), dain.load_model("splat"), []
    for place in ("cpu", device):
        stream = model.to(place).stream(precision="float32")
        for shift in (0, 5, 9):
            stream.push(wide[..., shift : shift + 110].to(place))
        results.append(stream.render(0.4).clone())
        use_reference()
    assert psnr(*results) > 45

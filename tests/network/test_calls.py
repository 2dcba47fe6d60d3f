"""`model(a, b, t)` on the kernels, and what it keeps between calls."""

import copy
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd import forward_ad

from dain.models import Interpolator, Splat
from dain.models.network import calls


@pytest.fixture
def workspaces(monkeypatch):
    """A weak reference to each that is made. Even the smallest frames are fused."""
    made, build = [], calls._Workspace.__init__
    monkeypatch.setattr(calls._Workspace, "__init__", lambda *a: (made.append(weakref.ref(a[0])), build(*a))[1])
    monkeypatch.setattr("dain.models.network.model._FEWEST_PIXELS_TO_FUSE", 0)
    return made


@pytest.fixture
def model(restless_network, device):
    return restless_network.to(device)


@pytest.fixture
def pan(picture, device):
    """pan(height, width, count) is a batch of pairs."""

    def pairs(height=24, width=40, count=1):
        wide = picture(height, width + 2 * count).to(device)
        frames = torch.cat([wide[..., 2 * i : 2 * i + width] for i in range(count + 1)])
        return frames[:-1], frames[1:]

    return pairs


def alive(workspaces):
    return [each() is not None for each in workspaces]


def is_as_plain(model, pair, t):
    error = (model(*pair, t) - Interpolator.forward(model, *pair, t)).square().mean()
    return error < (1e-4 if error.is_cuda else 1e-8)


def test_later_calls_use_the_first_ones_workspace_and_leave_its_result_alone(model, pan, workspaces):
    pair, t = pan(count=2), torch.tensor([0.5, 0.2])
    with torch.inference_mode():
        first = model(*pair, t)
    kept = first.clone()
    assert is_as_plain(model, pair, t) and is_as_plain(model, pair[::-1], 0.7)
    assert torch.equal(first, kept) and torch.equal(model(*pair, t), kept)
    assert len(workspaces) == 1


def test_splat_keeps_one_too(model, pan, workspaces):
    splat = Splat(model.motion)
    assert torch.equal(splat(*pan()), splat(*pan())) and len(workspaces) == 1


def through_data(model):
    model.rendering.synthesis.head.bias.data += 1


def by_loading(model):
    model.load_state_dict({name: 1.1 * each for name, each in model.state_dict().items()}, assign=True)


def by_an_optimiser(model):
    weight = model.rendering.synthesis.head.weight
    weight.grad = torch.ones_like(weight)
    torch.optim.SGD([weight], 0.05, fused=True).step()


def by_rounding(model):
    model.bfloat16().float()


@pytest.mark.parametrize("change", [through_data, by_loading, by_an_optimiser, by_rounding])
def test_the_next_call_notices_new_weights(model, pan, workspaces, change):
    before = [model(*pan()) for _ in range(3)][-1]  # On a GPU, the graphs are made by now.
    change(model)
    after = model(*pan())
    assert alive(workspaces) == [False, True]
    assert torch.equal(after, copy.deepcopy(model)(*pan())) and not torch.equal(after, before)


def test_a_copy_or_a_pickle_takes_no_workspace_along(model, pan, workspaces):
    size = len(pickle.dumps(model))
    result = model(*pan())
    assert len(pickle.dumps(model)) == size
    twin = pickle.loads(pickle.dumps(model))
    assert torch.equal(twin(*pan()), result)
    del twin
    assert alive(workspaces) == [True, False]


def test_moving_a_model_frees_its_workspaces(model, pan, workspaces, device):
    model(*pan())
    model.to(device)
    assert alive(workspaces) == [True]
    model.to("meta")
    assert alive(workspaces) == [False]


def test_only_so_much_is_kept(model, pan, workspaces, monkeypatch):
    monkeypatch.setattr(calls, "MOST_KEPT_WORKSPACES", 2)
    monkeypatch.setattr(calls, "MOST_KEPT_PIXELS", 8 * 64)
    for width in (8, 16, 8, 24):
        model(*pan(8, width))
    assert alive(workspaces) == [True, False, True]
    model(*pan(8, 48))
    assert alive(workspaces) == [False, False, False, True]
    model(*pan(8, 72))
    assert not any(alive(workspaces))


def test_threads_may_share_a_model(model, pan, workspaces, device):
    pair, times = pan(), [step / 13 for step in range(1, 13)]

    def call(t):
        result = model(*pair, t)
        torch.rand(1, device=device)  # Neither may meet a capture.
        torch.get_device_module(device).synchronize()
        return result

    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(call, times))
    assert all(torch.equal(result, model(*pair, t)) for result, t in zip(results, times, strict=True))
    assert len(workspaces) <= 3


def test_a_call_that_needs_the_plain_modules_gets_them(model, pan, workspaces):
    first, second = pan()
    assert model(first.clone().requires_grad_(), second).requires_grad
    with forward_ad.dual_level():
        assert not model._may_fuse(forward_ad.make_dual(first, torch.ones_like(first)), second, 0.5)
    assert not workspaces
    model(first, second)
    seen = []
    model.motion.update.register_forward_hook(lambda *_: seen.append(1))
    model(first, second)
    assert seen


def test_a_call_notices_that_skipping_was_turned_on(model, pan, workspaces):
    for skipping in (False, True, False):
        model.rendering.skipping = skipping
        model(*pan())
    assert len(workspaces) == 2

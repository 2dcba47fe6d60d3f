"""A call that repeats an earlier one's launches must not differ from one that takes the whole way."""

import runpy
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from op_case import DEVICES, assert_agree, backend, collect, deterministic, each

import dain_ops as ops
from dain_ops import registration, shortcuts
from dain_ops.runtime import torch_internals
from dain_ops.warps import ops as warps

CASES = {case.name: case for case in collect("CASES")}
WARP, PROJECTION, CORRELATION = CASES["interpolation"], CASES["depth_flow_projection_filled"], CASES["correlation_pwc"]
SHORTENED = [WARP, CASES["filter_interpolation"], CASES["flow_projection"], PROJECTION]
SHORTENED += [CASES["separable_conv"], CASES["separable_conv_flow"]]
SHORTENED_ON_A_GPU = [CORRELATION, CASES["f_similar"], CASES["f_weighting"]]  # A CPU pads copies of their inputs.
on_each_device = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture(autouse=True)
def whole_ways(monkeypatch):
    """It grows with each call that takes no shortcut. None is known at the start."""
    calls, whole_way = [], registration.Op.__call__
    monkeypatch.setattr(shortcuts, "_CACHE", {})
    monkeypatch.setattr(registration.Op, "__call__", lambda op, *rest: calls.append(op) or whole_way(op, *rest))
    return calls


def drawn(case, device="cpu", shape=(2, 3, 9, 12), dtype=torch.float32):
    return case.inputs(shape, dtype, device)


def swapped(inputs):
    """Other values at other addresses."""
    return {name: tensor.flip(0) for name, tensor in inputs.items()}


def check(case, inputs, tolerance=2e-4):
    assert_agree(case.run(inputs), case.expected(inputs), tolerance)


@on_each_device
@each("case", CASES.values())
def test_a_later_call_uses_its_own_tensors_and_leaves_the_earlier_result(case, device):
    inputs = drawn(case, device)
    first = case.run(inputs)
    for later in (swapped(inputs), inputs):
        check(case, later)
    assert_agree(first, case.expected(inputs), 2e-4)


@on_each_device
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_only_the_first_call_of_a_kind_takes_the_whole_way(mode, device, whole_ways):
    for case in SHORTENED + SHORTENED_ON_A_GPU * (device == "cuda"):
        whole_ways.clear()
        with mode():
            first, *later = [case.call(*case.leaves(drawn(case, device))) for _ in range(3)]
        assert len(whole_ways) == 1, case.name
        for result in later:
            torch.testing.assert_close(result, first)
            assert (result.requires_grad, result.is_inference()) == (first.requires_grad, first.is_inference())


def shifted(tensor):
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor)


DISGUISES = {
    "transposed": lambda tensor: tensor.mT.contiguous().mT,
    "channels last": lambda tensor: tensor.contiguous(memory_format=torch.channels_last),
    "expanded": lambda tensor: tensor[:1].expand_as(tensor),
    "misaligned": shifted,
    "lazily negated": lambda tensor: torch._neg_view(-tensor),
    "double": torch.Tensor.double,
    "shorter": lambda tensor: tensor[:1],
}


@on_each_device
@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@each("case", [WARP, PROJECTION, CORRELATION])
def test_kinds_that_look_alike_stay_apart(case, disguise, device):
    plain = drawn(case, device)
    disguised = {name: disguise(tensor) for name, tensor in swapped(plain).items()}
    for inputs in (disguised, plain, disguised, plain):
        check(case, inputs)


@on_each_device
def test_a_tensor_that_comes_twice_teaches_nothing_about_two(device):
    image, flow = drawn(WARP, device, (2, 2, 9, 12)).values()
    for pair in [(flow, flow), (image, flow), (flow, flow)]:
        with backend("reference"):
            expected = ops.interpolation(*pair)
        torch.testing.assert_close(ops.interpolation(*pair), expected)


def test_options_stay_apart():
    inputs = drawn(PROJECTION)
    for case in [PROJECTION, CASES["depth_flow_projection"]] * 2:
        check(case, inputs)
    switch = torch.tensor(False)
    unfilled = ops.depth_flow_projection(*inputs.values(), switch)
    assert not torch.equal(ops.depth_flow_projection(*inputs.values(), switch.fill_(True)), unfilled)


def test_equal_options_of_different_types_stay_apart(whole_ways):
    flow = drawn(PROJECTION)["flow"]
    for fill_holes in (1, True, 1.0, 1):
        ops.flow_projection(flow, fill_holes)
    assert len(whole_ways) == 3


@pytest.mark.parametrize(
    "function",
    [lambda a, b: 2 * warps._interpolation(a, b), lambda a, b: warps._interpolation(b, a)],
    ids=["changes the result", "swaps the inputs"],
)
def test_a_function_that_does_more_than_check_gets_no_shortcut(function):
    inputs, shortened = drawn(WARP, shape=(2, 2, 9, 12)).values(), shortcuts.with_shortcuts(tensors=2)(function)
    for _ in range(2):
        assert torch.equal(shortened(*inputs), function(*inputs))


@on_each_device
def test_bad_arguments_are_refused_after_good_ones(device):
    a, b = drawn(CORRELATION, device).values()
    ops.correlation(a, b, 1, 1, 1, 1, 1)
    for second, options, error in [
        (b, (1, 1.0, 1, 1, 1), "kernel_size must be an int"),
        (b, (1, True, 1, 1, 1), "kernel_size must be an int"),
        (b[:, :2].contiguous(), (1, 1, 1, 1, 1), "b must have shape"),
        (b.int(), (1, 1, 1, 1, 1), "b must be float16"),
        (b.to_sparse(), (1, 1, 1, 1, 1), "b must be a dense tensor"),
        (b.to("meta"), (1, 1, 1, 1, 1), "b is on meta"),
        (None, (1, 1, 1, 1, 1), "b must be a tensor"),
    ]:
        with pytest.raises((TypeError, ValueError), match=error):
            ops.correlation(a, second, *options)


@pytest.mark.parametrize(
    "mode", [deterministic, lambda: backend("reference"), torch.profiler.profile], ids=["exact", "plain", "profiled"]
)
def test_modes_that_change_the_way_neither_take_nor_spoil_a_shortcut(mode, whole_ways):
    inputs = drawn(PROJECTION)
    for _ in range(2):
        with mode():
            PROJECTION.run(inputs)
        PROJECTION.run(inputs)
    assert len(whole_ways) == 3


def test_a_transform_takes_no_shortcut_even_with_tensors_from_outside_it(whole_ways):
    leaves = WARP.leaves(drawn(WARP))
    total = WARP.call(*leaves).sum()
    slope = torch.func.grad(lambda gain: gain * WARP.call(*leaves).sum())(torch.ones(()))
    torch.testing.assert_close(slope, total)
    WARP.call(*leaves)
    assert len(whole_ways) == 2


def test_second_derivatives_go_through_a_shortcut(whole_ways):
    leaves = PROJECTION.leaves(drawn(PROJECTION, shape=(1, 2, 3, 4), dtype=torch.float64))
    PROJECTION.call(*leaves)
    assert torch.autograd.gradgradcheck(PROJECTION.call, leaves, fast_mode=True)
    assert len(whole_ways) == 1


def test_it_keeps_no_tensor_and_few_kinds():
    for width in range(1, 2 * shortcuts._MAX_SIGNATURES):
        flow = torch.zeros(1, 2, 3, width)
        watched = weakref.ref(flow), weakref.ref(ops.flow_projection(flow, True))
    del flow
    assert [reference() for reference in watched] == [None, None]
    assert [*map(len, shortcuts._CACHE.values())] == [shortcuts._MAX_SIGNATURES]


@on_each_device
def test_threads_record_and_repeat_side_by_side(device):
    jobs = [(case, drawn(case, device, (2, 3, 9, width))) for width in (8, 12, 16) for case in SHORTENED]
    expected = [case.expected(inputs) for case, inputs in jobs]
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda job: job[0].run(job[1]), jobs * 4))
    for found, wanted in zip(outcomes, expected * 4, strict=True):
        assert_agree(found, wanted, 2e-4)


@on_each_device
@pytest.mark.parametrize(("stand_in", "count"), [("signature_guard", 2), ("allocator", 1)])
def test_a_torch_without_the_private_names(stand_in, count, device, whole_ways, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(torch._C, "_dynamo")
        monkeypatch.setattr(shortcuts, stand_in, runpy.run_path(torch_internals.__file__)[stand_in])
    inputs = drawn(PROJECTION, device)
    first, second = PROJECTION.run(inputs), PROJECTION.run(inputs)
    assert_agree(second, first, 1e-5)
    assert len(whole_ways) == count

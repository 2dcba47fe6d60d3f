"""What the op matrix cannot say about the correlation family: its geometry, its tiles and its layers."""

import itertools

import pytest
import torch
from cases_correlation import flownet
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from op_case import DEVICES, assert_agree, backend, collect

import dain_ops as ops

on_each_device = pytest.mark.parametrize("device", DEVICES)
CASES = {case.name: case for case in [*collect("CASES"), flownet("correlation_flownet_c", 20, 1, 20, 1, 2)]}


def random_pair(*shape, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(2, *shape, generator=generator, dtype=torch.float64).to(device)


def by_loops(a, b, outputs, window, shifts):
    """The definition, a pixel at a time. `window(axis, output)` lists coordinates, and `shifts[axis]` offsets."""
    height, width = a.shape[1:]
    dots = torch.einsum("cyx,cvu->yxvu", a, b).tolist()
    values = [
        sum(
            dots[row][column][row + down][column + right]
            for row, column in itertools.product(window(0, y), window(1, x))
            if 0 <= row < height and 0 <= column < width and 0 <= row + down < height and 0 <= column + right < width
        )
        for down, right, y, x in itertools.product(*shifts, *map(range, outputs))
    ]
    return torch.tensor(values, dtype=torch.float64).view(*map(len, shifts), *outputs)


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(pairs(1, 11), pairs(1, 3), pairs(1, 4), pairs(1, 3), pairs(0, 5), pairs(1, 2), pairs(1, 3))
def test_sampler_follows_its_definition(size, kernel, patch, stride, padding, dilation, step):
    outputs = [(size[i] + 2 * padding[i] - dilation[i] * (kernel[i] - 1) - 1) // stride[i] + 1 for i in (0, 1)]
    assume(min(outputs) > 0)
    a, b = random_pair(1, 3, *size)
    shifts = [[(m - (patch[i] - 1) // 2) * step[i] for m in range(patch[i])] for i in (0, 1)]

    def window(i, output):
        return [stride[i] * output - padding[i] + dilation[i] * j for j in range(kernel[i])]

    expected = by_loops(a[0], b[0], outputs, window, shifts)
    for name in ("native", "reference"):
        with backend(name):
            found = ops.spatial_correlation_sample(a, b, kernel, patch, stride, padding, dilation, step)
        torch.testing.assert_close(found[0], expected)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(pairs(1, 11), st.integers(0, 4), st.sampled_from([1, 3]), st.integers(0, 3), pairs(1, 3))
def test_correlation_follows_its_definition(size, pad, kernel, displacement, strides):
    outputs = [-(-(side + 2 * pad - 2 * displacement - kernel + 1) // strides[0]) for side in size]
    assume(min(outputs) > 0)
    a, b = random_pair(1, 3, *size)
    radius = displacement // strides[1]
    shifts = [[m * strides[1] for m in range(-radius, radius + 1)]] * 2

    def window(_, output):
        return [strides[0] * output + displacement - pad + j for j in range(kernel)]

    expected = by_loops(a[0], b[0], outputs, window, shifts).flatten(0, 1) / (3 * kernel**2)
    for name in ("native", "reference"):
        with backend(name):
            torch.testing.assert_close(ops.correlation(a, b, pad, kernel, displacement, *strides)[0], expected)


def test_an_even_window_reaches_further_up_and_left():
    image = torch.arange(1.0, 10).view(1, 1, 3, 3)
    assert ops.f_similar(torch.ones_like(image), image, 2, 2)[0, 1, 1].tolist() == [1, 2, 4, 5]


@on_each_device
@pytest.mark.parametrize("name", ["correlation", "sampler", "f_weighting"])
def test_large_batches_match_the_reference(name, device):
    """Enough pixels for a GPU's full-sized tiles, and for a CPU to take the batch in uneven chunks."""
    inputs = CASES[name].inputs((5, 19, 67, 101), torch.float32, device)
    assert_agree(CASES[name].run(inputs), CASES[name].expected(inputs), 1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        *((name, torch.float32, (2, 5, 13, 36)) for name in ("sampler_pairs", "correlation_cropped", "f_weighting")),
        ("correlation_pwc", torch.float32, (3, 19, 90, 64)),
        ("correlation_pwc", torch.float32, (1, 3, 2, 4)),
        ("correlation_flownet_c", torch.float32, (1, 9, 24, 44)),
        ("sampler", torch.float32, (2, 9, 100, 100)),
        ("sampler", torch.bfloat16, (2, 9, 9, 12)),
        ("correlation", torch.bfloat16, (32, 16, 32, 32)),
        ("f_similar", torch.float16, (4, 7, 8, 8)),
    ],
    ids=str,
)
def test_widths_that_divide_into_quads(name, dtype, shape):
    case = CASES[name]
    inputs = case.inputs(shape, dtype, "cuda")
    assert_agree(case.run(inputs), case.expected(inputs), 1e-5 if dtype == torch.float32 else 1e-2)


@on_each_device
def test_tensors_may_start_anywhere(device):
    inputs = CASES["correlation"].inputs((2, 3, 9, 12), torch.float32, device)
    moved = {name: torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x) for name, x in inputs.items()}
    assert_agree(CASES["correlation"].run(moved), CASES["correlation"].expected(inputs), 1e-5)


@on_each_device
@pytest.mark.parametrize("name", ["correlation", "sampler", "f_similar", "f_weighting"])
def test_no_channels_give_zeros(name, device):
    inputs = CASES[name].inputs((2, 0, 5, 6), device=device)
    assert not any(tensor.any() for tensor in CASES[name].run(inputs).values())


@on_each_device
def test_a_nan_reaches_only_the_windows_that_hold_it(device):
    image = torch.ones(1, 1, 12, 12, device=device)
    image[0, 0, 0, 5] = torch.nan
    spoiled = ops.f_weighting(image, torch.ones(1, 12, 12, 9, device=device), 3, 3).isnan()
    assert spoiled[0, 0].nonzero().tolist() == [[y, x] for y in (0, 1) for x in (4, 5, 6)]


@on_each_device
def test_half_types_sum_in_float32(device):
    ones = torch.ones(1, 1024, 3, 3, dtype=torch.bfloat16, device=device)  # A bfloat16 sum of ones stops at 256.
    assert ops.correlation(ones, ones, 0, 3, 0, 1, 1).item() == 1
    assert ops.f_similar(ones, ones, 1, 1).unique().item() == 1024


@on_each_device
def test_local_attention_matches_its_twin(device):
    layer, twin = (kind(3, 5, 3, 5).double().to(device) for kind in (ops.LocalAttention, ops.TorchLocalAttention))
    twin.load_state_dict(layer.state_dict())
    x = random_pair(2, 3, 7, 9, device=device)[0].requires_grad_()
    outcomes = []
    for module in (layer, twin):
        result = module(x)
        outcomes.append([result, *torch.autograd.grad(result.square().sum(), [x, *module.parameters()])])
    torch.testing.assert_close(*outcomes)


@on_each_device
def test_local_attention_under_autocast_and_compile(device):
    torch.manual_seed(0)
    layer, x = ops.LocalAttention(3, 4, 3, 3).to(device), torch.rand(2, 3, 7, 9, device=device)
    with torch.autocast(device, torch.bfloat16):
        result = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    result.sum().backward()
    assert result.dtype == torch.bfloat16
    assert layer.conv1.weight.grad.abs().sum() > 0
    torch.testing.assert_close(result.float(), layer(x), rtol=0, atol=0.02)


@on_each_device
def test_a_network_of_local_attention_learns(device):
    """It learns to take the brightest neighbour, which no stack of 1x1 convolutions can do."""
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Conv2d(1, 8, 1), ops.LocalAttention(8, 8, 3, 3), ops.LocalAttention(8, 1, 1, 1)
    ).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(120):
        image = torch.rand(4, 1, 12, 12, device=device)
        brightest = torch.nn.functional.max_pool2d(image, 3, 1, 1)
        loss = (network(image) - brightest).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < brightest.var() / 4


IMAGE = torch.zeros(1, 2, 4, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (ops.Correlation, ValueError, "kernel_size must be from 1"),
        (lambda: ops.Correlation(1, 2, 1), ValueError, "kernel_size must be odd"),
        (lambda: ops.Correlation(-1, 1, 1), ValueError, "pad_size"),
        (lambda: ops.Correlation(1, 1, 1.0), TypeError, "max_displacement must be an int"),
        (lambda: ops.Correlation(1, 1, 1, 1, 0), ValueError, "stride2"),
        (lambda: ops.correlation(IMAGE, IMAGE, 0, 1, 2), ValueError, "a is 4x4 pixels, which is too small"),
        (lambda: ops.SpatialCorrelationSampler(patch_size=(1, 2, 3)), ValueError, "patch_size"),
        (lambda: ops.SpatialCorrelationSampler(dilation_patch=(1, 10**9)), ValueError, "dilation_patch"),
        (lambda: ops.spatial_correlation_sample(IMAGE, IMAGE, 5), ValueError, "input1 is 4x4 pixels"),
        (lambda: ops.f_similar(IMAGE, IMAGE, 3, 0), ValueError, "kW"),
        (lambda: ops.f_weighting(IMAGE, torch.zeros(1, 9, 4, 4), 3, 3), ValueError, "x_weight must have shape"),
        (lambda: ops.LocalAttention(3, 3, 3, 3)(IMAGE), ValueError, "x must have shape"),
        (lambda: ops.LocalAttention(2, 3, 3, 3)(IMAGE.double()), TypeError, "x is torch.float64"),
        (lambda: ops.LocalAttention(2, 3, 3, 3)(IMAGE.to("meta")), ValueError, "x is on meta"),
        (lambda: ops.TorchLocalAttention(2, 3, 4, 3), ValueError, "kH must be odd"),
    ],
)
def test_errors_name_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()

"""Every op under torch's own machinery: the dispatcher, autocast, the compiler, threads, streams and graphs."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from op_case import DEVICES, assert_agree, backend, collect, deterministic, each
from torch.utils._python_dispatch import TorchDispatchMode

from dain_ops import registration
from dain_ops.runtime import torch_internals

CASES = collect("CASES")
MAIN = [case for case in CASES if case.main]
on_each_device = pytest.mark.parametrize("device", DEVICES)


class OurCalls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "dain_ops":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


def assert_identical(found, expected):
    for name, tensor in expected.items():
        assert torch.equal(found[name], tensor), name


def transposed(inputs):
    return {name: tensor.mT.contiguous().mT for name, tensor in inputs.items()}


@on_each_device
@each("case", MAIN)
def test_opcheck(case, device):
    inputs = transposed(case.inputs(device=device))
    with OurCalls() as recorder:
        dispatched = case.run(inputs)
    assert_agree(dispatched, case.run(inputs), 1e-12)
    (forward, arguments), (backward, backward_arguments) = recorder.calls[0], recorder.calls[-1]
    assert backward.name().endswith("_backward")
    torch.library.opcheck(
        forward, [one.detach().requires_grad_() if torch.is_tensor(one) else one for one in arguments]
    )
    detached = [one.detach() if torch.is_tensor(one) else one for one in backward_arguments]
    torch.library.opcheck(backward, detached, test_utils=("test_schema", "test_faketensor"))


@each("case", MAIN)
def test_forward_mode_agrees_with_backward(case):
    inputs = case.inputs()
    first, *rest = inputs.values()
    _, change = torch.func.jvp(lambda tensor: case.call(tensor, *rest), (first,), (first.cos(),))
    (gradient,) = torch.autograd.grad(case.call(first.requires_grad_(), *rest).sum(), first)
    torch.testing.assert_close(change.sum(), (gradient * first.cos()).sum())


@each("case", MAIN)
def test_meta_tensors_give_shapes(case):
    found, expected = case.run(case.inputs(device="meta")), case.run(case.inputs())
    assert [tensor.shape for tensor in found.values()] == [tensor.shape for tensor in expected.values()]


@on_each_device
@pytest.mark.parametrize("backend_name", ["native", "reference"])
@each("case", MAIN)
def test_autocast_lowers_nothing(case, backend_name, device):
    """A network under autocast hands over a mix of float32 and bfloat16."""
    full = case.inputs(dtype=torch.float32, device=device)
    last = list(full)[-1]
    for inputs in (full, {**full, last: full[last].bfloat16()}):
        with backend(backend_name), torch.autocast(device, torch.bfloat16):
            found = case.run(inputs)
        assert found["result"].dtype == torch.float32
        expected = case.expected(inputs)
        assert_agree({"result": found["result"]}, {"result": expected["result"]}, 2e-4)
        assert_agree(found, expected, 1e-2)


@on_each_device
@each("case", MAIN)
def test_compiles_as_one_graph_of_any_size(case, device):
    torch.compiler.reset()
    compiled = torch.compile(lambda *tensors: case.call(*tensors), fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in [(2, 3, 9, 12), (2, 3, 11, 14)]:
        inputs = case.inputs(shape, device=device)
        assert_agree(case.run(inputs, compiled), case.run(inputs), 1e-12)


@each("case", MAIN)
def test_the_reference_compiles_as_one_graph(case):
    torch.compiler.reset()
    compiled = torch.compile(lambda *tensors: case.call(*tensors), fullgraph=True, backend="eager")
    inputs = case.inputs()
    with backend("reference"), OurCalls() as recorder:
        expected = case.run(inputs)
    assert not recorder.calls
    with backend("reference"):
        assert_agree(case.run(inputs, compiled), expected, 1e-12)


@pytest.mark.skipif(os.name == "nt" and not shutil.which("cl"), reason="Inductor needs MSVC on the PATH")
@on_each_device
def test_inductor_under_autocast(device):
    """Inductor asserts the strides that the fake kernels report. One graph holds all ops, as compiling is slow."""
    inputs = [transposed(case.inputs(dtype=torch.float32, device=device)) for case in MAIN]

    def everything(leaves):
        with torch.autocast(device, torch.bfloat16):
            return [case.call(*tensors) for case, tensors in zip(MAIN, leaves, strict=True)]

    def outcome(function):
        leaves = [case.leaves(tensors) for case, tensors in zip(MAIN, inputs, strict=True)]
        results = function(leaves)
        torch.autograd.backward(results, [result.detach().sin() for result in results])
        gradients = [leaf.grad for tensors in leaves for leaf in tensors if leaf.requires_grad]
        return dict(enumerate([*results, *gradients]))

    torch.compiler.reset()
    with torch.compiler.config.patch(force_disable_caches=True):  # Their keys do not cover our gradient code.
        assert_agree(outcome(torch.compile(everything, fullgraph=True)), outcome(everything), 2e-4)


@each("case", CASES)
def test_cpu_bits_do_not_depend_on_threads(case):
    inputs = case.inputs((2, 3, 23, 75), torch.float32)
    before, outcomes = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            outcomes.append(case.run(inputs))
    finally:
        torch.set_num_threads(before)
    for outcome in outcomes[1:]:
        assert_identical(outcome, outcomes[0])


@on_each_device
@each("case", MAIN)
def test_deterministic_mode(case, device):
    """It also fills new tensors with NaN, which shows any element that a kernel leaves unwritten."""
    inputs = case.inputs((2, 3, 40, 70), torch.float32, device)
    with deterministic():
        first, *others = [case.run(inputs) for _ in range(4)]
    for outcome in others:
        assert_identical(outcome, first)
    assert_agree(first, case.expected(inputs), 2e-4)


@pytest.mark.gpu
@each("case", MAIN)
def test_runs_on_the_current_stream(case):
    inputs = case.inputs(device="cuda")
    expected = case.run(inputs)
    late = {name: torch.zeros_like(tensor) for name, tensor in inputs.items()}
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)  # A kernel on any other stream would meanwhile read the zeros.
        for name, tensor in late.items():
            tensor.copy_(inputs[name])
        found = case.run(late)
    stream.synchronize()
    assert_agree(found, expected, 1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize("is_deterministic", [False, True])
@each("case", MAIN)
def test_cuda_graph(case, is_deterministic):
    inputs = case.inputs(dtype=torch.float32, device="cuda")
    static = {name: torch.zeros_like(tensor) for name, tensor in inputs.items()}
    graph = torch.cuda.CUDAGraph()
    with deterministic(is_deterministic):
        expected = case.run(inputs)
        with torch.cuda.graph(graph):
            found = case.run(static)
    for name, tensor in static.items():
        tensor.copy_(inputs[name])
    for _ in range(2):
        graph.replay()
    assert_agree(found, expected, 2e-4)


def test_a_torch_without_the_private_names_gives_the_same_values(monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("_len_torch_dispatch_stack", "_are_functorch_transforms_active", "_autograd"):
            patch.delattr(torch._C, name)
        public_routes = runpy.run_path(torch_internals.__file__)
    for name in ("may_skip_dispatcher", "is_transformed"):
        monkeypatch.setattr(registration, name, public_routes[name])
    case = MAIN[0]
    assert not registration.may_skip_dispatcher([torch.zeros(1)])
    assert_agree(case.run(case.inputs()), case.expected(case.inputs()), 1e-11)
    test_forward_mode_agrees_with_backward(case)


FIRST_NODE = """
import sys, torch
from op_case import assert_agree, collect

for case in collect("CASES"):
    if case.main:
        inputs = case.inputs(device=sys.argv[1])
        assert_agree(case.run(inputs), case.expected(inputs), 1e-11)
assert "torch._dynamo" not in sys.modules, "importing dynamo costs every user two seconds"
"""


@pytest.mark.slow
@on_each_device
def test_first_node_of_backward_in_a_fresh_process(device):
    """Autograd's thread may not have a CUDA context yet."""
    here = Path(__file__).parent
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [here, here.parent.parent]))}
    subprocess.run([sys.executable, "-c", FIRST_NODE, device], env=environment, check=True, timeout=300)

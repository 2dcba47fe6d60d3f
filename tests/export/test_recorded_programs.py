"""The model under torch.jit.trace, torch.export and torch.compile."""

import io

import pytest
import torch

import dain

SIZE = 206, 131


@pytest.fixture
def example():
    return (*torch.rand(2, 1, 3, SIZE[1], SIZE[0], generator=torch.Generator().manual_seed(0)), torch.tensor([0.5]))


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="torch has dropped TorchScript")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_agrees_with_the_model(example, real_pair, decibels):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(dain.load_model("fast"), example), file)
    traced, pair = torch.jit.load(io.BytesIO(file.getvalue())), real_pair(*SIZE)
    assert "dain_ops" not in str(traced.inlined_graph)
    assert decibels(traced(*pair, torch.tensor([0.3])), *pair, 0.3) > 50


def test_an_exported_program_agrees_with_the_model(example, real_pair, decibels):
    program, pair = torch.export.export(dain.load_model("fast"), example), real_pair(*SIZE)
    assert "dain_ops." not in program.graph_module.code
    assert decibels(program.module()(*pair, torch.tensor([0.3])), *pair, 0.3) > 50


def test_the_model_compiles_as_one_graph(real_pair, decibels):
    """Inductor would take minutes. benchmarks/portable.py runs it."""
    compiled, pair = torch.compile(dain.load_model("fast"), fullgraph=True, backend="aot_eager"), real_pair(*SIZE)
    assert decibels(compiled(*pair, torch.tensor([0.3])), *pair, 0.3) > 50

"""benchmarks/ops.py runs every op, at a size that takes no time."""

import importlib
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.delitem(sys.modules, "ops", raising=False)  # pytest may know this folder by that name.
    benchmark = importlib.import_module("ops")

    def run(cases):
        monkeypatch.setattr(benchmark, "SUITE", [benchmark.Case(*case) for case in cases(benchmark)])
        monkeypatch.setattr(sys, "argv", ["ops.py", "--device", "cpu", "--seconds", "0"])
        status = benchmark.main()
        rows = [line.strip("|").split("|") for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        return status, [dict(zip(benchmark.COLUMNS, map(str.strip, row), strict=True)) for row in rows[2:]]

    return run


def test_every_op_is_measured_and_a_failure_stops_nothing(run_benchmark):
    def cases(benchmark):
        yield "correlation", (1, 3, 48, 64), {"kernel_size": 2}
        for op in benchmark.OPS:
            yield op, (1, 3, 48, 64), {"size": 5} if "separable" in op else {}

    status, (failed, *rows) = run_benchmark(cases)
    assert status == 1
    assert failed["Targets"] == "**failed**: ValueError"
    assert len(rows) == 14
    for row in rows:
        assert "failed" not in row["Targets"], row
        assert float(row["Error"]) < 1e-2, row

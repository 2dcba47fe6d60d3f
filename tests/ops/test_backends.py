"""Which back end runs, and what users hear when it is not the native one."""

import shutil
import warnings

import pytest
import torch

import dain_ops as ops
from dain_ops import registration
from dain_ops.runtime import KernelLibrary, cache, cpu, library

FLOW = torch.full((1, 2, 3, 3), 0.5)

FILL = """
#include "kernel.h"
template <class T> struct Fill {
    T* target;
    double value;
    DEVICE void operator()(int x, int, int) const { target[x] = T(value); }
};
GRID_KERNEL(fill, Fill)
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """A library of one kernel that has never been built."""
    (tmp_path / "csrc").mkdir()
    (tmp_path / "csrc" / "fill.cpp").write_text(FILL)
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(cpu, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(library, "_warned_device_types", set())
    return KernelLibrary(tmp_path / "csrc")


@pytest.fixture
def no_compiler(kernels, monkeypatch):
    monkeypatch.setattr(registration, "KERNELS", kernels)
    monkeypatch.setenv("CXX", "no-such-compiler")


def test_fallback_warns_once_with_cause_and_cure(no_compiler, monkeypatch):
    monkeypatch.delenv("DAIN_OPS_BACKEND")
    with warnings.catch_warnings(record=True, action="always") as heard:
        assert ops.flow_projection(FLOW).unique().tolist() == [-0.5]
        ops.interpolation(FLOW, FLOW)
    assert [warning.category for warning in heard] == [ops.ReferenceBackendWarning]
    assert "no-such-compiler, which was not found; install g++" in str(heard[0].message)
    assert ops.backend("cpu").backend == "reference"


def test_native_makes_a_missing_kernel_an_error(no_compiler):
    with pytest.raises(ops.KernelError, match=r"DAIN_OPS_BACKEND=native.*no-such-compiler"):
        ops.flow_projection(FLOW)


def test_asking_for_the_reference_is_quiet(no_compiler, monkeypatch):
    monkeypatch.setenv("DAIN_OPS_BACKEND", "reference")
    with warnings.catch_warnings(action="error"):
        ops.flow_projection(FLOW)


def test_a_misspelt_backend_is_an_error(monkeypatch):
    monkeypatch.setenv("DAIN_OPS_BACKEND", "natvie")
    with pytest.raises(ops.KernelError, match="natvie"):
        ops.flow_projection(FLOW)


def test_a_build_is_cached(kernels, monkeypatch):
    assert kernels.status(torch.device("cpu")).backend == "cpu"
    monkeypatch.setenv("CXX", "no-such-compiler")
    target = torch.zeros(5)
    fill = KernelLibrary(kernels.csrc).kernel("fill.cpp", "fill")
    fill(target, (4, 1, 1), target, 2.5)
    assert target.tolist() == [2.5, 2.5, 2.5, 2.5, 0]
    with pytest.raises(ops.KernelError, match="arguments do not match"):
        fill(target, (4, 1, 1), target)


def test_a_failed_build_names_its_log(kernels, monkeypatch):
    monkeypatch.setenv("CXX", shutil.which("false"))
    status = kernels.status(torch.device("cpu"))
    assert status.backend == "reference"
    assert str(next((kernels.csrc.parent / "cache").glob("*.log"))) in status.reason


def test_a_failed_cache_write_leaves_nothing(tmp_path):
    (tmp_path / "entry").mkdir()
    with pytest.raises(IsADirectoryError):
        cache.publish(b"code", tmp_path / "entry")
    assert [path.name for path in tmp_path.iterdir()] == ["entry"]

"""Which back end runs, and what users hear when it is not the native one."""

import warnings

import pytest
import torch
from op_case import DAMAGES

import dain_ops as ops
from dain_ops import registration, shortcuts
from dain_ops.runtime import KernelLibrary, cache, compiler, cpu, library, platforms, sources
from dain_ops.runtime.files import atomic_write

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
    """A library of one kernel that has never been built, in a folder whose name needs quoting."""
    root = tmp_path / "Zoë's $5 分" / "package"
    root.mkdir(parents=True)
    (root / "fill.cpp").write_text(FILL)
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(library, "_warned_device_types", set())
    return KernelLibrary(root)


def filled(kernels):
    target = torch.zeros(2)
    kernels.kernel("fill.cpp", "fill")(target, (2, 1, 1), target, 2.5)
    return target.tolist()


@pytest.fixture
def no_compiler(kernels, monkeypatch):
    monkeypatch.setattr(registration, "KERNELS", kernels)
    monkeypatch.setattr(shortcuts, "_CACHE", {})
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
    fill = KernelLibrary(kernels.root).kernel("fill.cpp", "fill")
    fill(target, (4, 1, 1), target, 2.5)
    assert target.tolist() == [2.5, 2.5, 2.5, 2.5, 0]
    with pytest.raises(ops.KernelError, match="arguments do not match"):
        fill(target, (4, 1, 1), target)


def test_sources_lie_at_any_depth_and_may_share_a_name(kernels):
    (kernels.root / "layout.py").write_text("FACTOR = 3")
    (kernels.root / "more" / "parts").mkdir(parents=True)
    (kernels.root / "more" / "parts" / "scale.h").write_text("#define SCALED(value) T(FACTOR * value)")
    scaled = FILL.replace("T(value)", "SCALED(value)").replace("Fill", "Scale").replace("fill", "scale")
    (kernels.root / "more" / "fill.cpp").write_text('#include "more/parts/scale.h"' + scaled)
    target = torch.zeros(2)
    kernels.kernel("more/fill.cpp", "scale")(target, (2, 1, 1), target, 2.5)
    assert target.tolist() == [7.5, 7.5] and filled(kernels) == [2.5, 2.5]


def test_a_failed_build_names_its_log(kernels):
    (kernels.root / "fill.cpp").write_text("int number = undeclared;")
    status = kernels.status(torch.device("cpu"))
    assert status.backend == "reference"
    (log,) = cache.cache_folder().glob("*.log")
    assert str(log) in status.reason and "undeclared" in log.read_text(encoding="utf-8")


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_library_is_built_again(kernels, damage):
    here = platforms.this_platform()
    level = cpu._best_level(kernels.root)
    whole = compiler.build_libraries(kernels.root, [level], compiler.find_compiler(), here)[level]
    cache.store(sources.library_name(kernels.root, level, here), whole).write_bytes(DAMAGES[damage](whole))
    assert filled(kernels) == [2.5, 2.5]
    assert list(cache.cache_folder().iterdir()) == [kernels.cpu().path]


@pytest.mark.skipif(platforms.this_platform().machine != "x86_64", reason="other processors have one level")
@pytest.mark.parametrize(
    ("capability", "written_for", "bits"),
    [("DEFAULT", "__AVX512F__", 128), ("AVX2", "__AVX512F__", 256), ("AVX512", "NOTHING", 256)],
)
def test_the_vector_code_suits_the_processor(kernels, monkeypatch, capability, written_for, bits):
    if bits > 128 and not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("needs AVX2")
    widths = f"#if defined({written_for})\n#define BITS 512\n#elif defined(__AVX2__)\n#define BITS 256\n"
    source = widths + "#else\n#define BITS 128\n#endif" + FILL.replace("T(value)", "BITS")
    (kernels.root / "fill.cpp").write_text(source)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    assert filled(kernels) == [bits, bits]
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    assert cpu._best_level(kernels.root) == ("avx2" if written_for == "NOTHING" else "avx512")


@pytest.mark.parametrize(
    ("text", "system", "words"),
    [
        (r"C:\LLVM\bin\clang++.exe -w", "windows", [r"C:\LLVM\bin\clang++.exe", "-w"]),
        (r'"C:\Program Files\zig.exe" c++', "windows", [r"C:\Program Files\zig.exe", "c++"]),
        (r"/opt/my\ tools/ccache 'g++'", "linux", ["/opt/my tools/ccache", "g++"]),
    ],
)
def test_cxx_is_read_as_its_system_writes_it(text, system, words):
    assert compiler.split_command(text, system) == words


def test_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "entry").mkdir()
    with pytest.raises(OSError), atomic_write(tmp_path / "entry", concurrent=True) as file:
        file.write(b"code")
    assert [path.name for path in tmp_path.iterdir()] == ["entry"]

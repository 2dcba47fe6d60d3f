"""NVRTC and hipRTC need no GPU, so every kernel is compiled here for old, current and new cards."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from op_case import DAMAGES, collect

from dain_ops.registration import KERNELS
from dain_ops.runtime import KernelError, cache
from dain_ops.runtime.rtc import builds, nvrtc
from dain_ops.runtime.sources import Source, source_files

BUILDS = collect("CUDA_BUILDS")
SCALARS = {61: "float", 75: "float16", 86: "double", 89: "float", 120: "bfloat16"}
SCALARS |= {"gfx1100": "float16", "gfx90a:sramecc+:xnack-": "double"}
on_one_card = pytest.mark.parametrize("architecture", [90], indirect=True)


def kernel_names(source):
    return re.findall(r"^[A-Z]+_KERNELS?\((\w+),", (KERNELS.root / source).read_text(), re.MULTILINE)


def test_every_cuda_source_has_a_build():
    sources = {name for name in source_files(KERNELS.root) if not name.endswith((".h", "cpu.cpp"))}
    assert sources == {source for source, _ in BUILDS}


@pytest.mark.parametrize(("source", "defines"), BUILDS, ids=[source for source, _ in BUILDS])
def test_compiles(source, defines, architecture):
    scalar = SCALARS[architecture].replace("double", "float") if "_tiles" in source else SCALARS[architecture]
    options = tuple(f"{name}={value}" for name, value in {"SCALAR": scalar, **defines}.items())
    image = builds.compile_source(KERNELS.source(source), architecture, options)
    assert image.startswith(b"\x7fELF")
    names = set(kernel_names(source))
    if source == "correlations/correlation_tiles.cu":  # The tiles that it is given say which kernels it makes.
        if "CHANNEL_TILE" in defines:
            names = {"weighting_backward" if "TAP_TILE" in defines else "correlate"}
        else:
            names -= {"correlate", "weighting_backward"}
    for name in names:
        assert (f"{name}.kd\0" if isinstance(architecture, str) else f".text.{name}\0").encode() in image


@on_one_card
def test_a_card_newer_than_nvrtc_gets_ptx(architecture):
    assert b".entry finish_sums" in nvrtc.compile_source(KERNELS.source("common/sums.cu"), 990, ("SCALAR=float",))


@on_one_card
def test_a_compile_error_shows_the_log(architecture, tmp_path):
    (tmp_path / "broken.cu").write_text("int number = undeclared;\n")
    with pytest.raises(KernelError, match=r"(?s)broken\.cu.*undeclared"):
        nvrtc.compile_source(Source(tmp_path, "broken.cu"), architecture, ())


@on_one_card
def test_the_cache_follows_the_defines(architecture, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    source = KERNELS.source("common/sums.cu")
    single, double = (builds.Build(source, architecture, (f"SCALAR={name}",)) for name in ("float", "double"))
    image = builds.compile_cached(single)
    assert builds.compile_cached(double) != image
    monkeypatch.setattr(nvrtc, "compile_source", None)
    assert builds.compile_cached(single) == image


@pytest.mark.parametrize("damage", DAMAGES)
@on_one_card
def test_a_damaged_cubin_is_compiled_again(architecture, tmp_path, monkeypatch, damage):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    build = builds.Build(KERNELS.source("common/sums.cu"), architecture, ("SCALAR=float",))
    whole = builds.compile_cached(build)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(DAMAGES[damage](whole))
    assert builds.compile_cached(build) == whole
    assert entry.read_bytes() == whole


@on_one_card
def test_a_build_that_several_want_is_made_once(architecture, tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(builds, "compile_source", lambda *build: made.append(build) or time.sleep(0.1) or b"image")
    build = builds.Build(KERNELS.source("common/sums.cu"), architecture, ())
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(builds.compile_cached, [build] * 3)) == [b"image"] * 3
    assert len(made) == 1

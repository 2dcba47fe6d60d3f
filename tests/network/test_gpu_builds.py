"""The network's kernels are compiled for each kind of card, which needs none to be present."""

import pytest
import torch

import dain
from dain.models.network import kernels
from dain_ops.runtime import BackendStatus, Kernel, gpu
from dain_ops.runtime.sources import source_files

# Frames and most activations are float16. Training has float32 in its pixels' kernels, and bfloat16 in its layers'.
SCALARS = {"training/pixels.h": "float", "training/layers.h": "bfloat16"}


def test_the_kernels_compile(architecture):
    """The headers are built together, which is quicker."""
    sources = dict(kernels.gpu_sources())
    if isinstance(architecture, str) or architecture < 75:
        del sources["match_in_warps"]
    for scalar in ("float16", *SCALARS.values()):
        own = {name: source for name, source in sources.items() if SCALARS.get(source.name, "float16") == scalar}
        ending = "\n".join(f'#include "{each.name}"\n{each.ending}' for each in dict.fromkeys(own.values()))
        image = gpu.compile_source(kernels.LIBRARY.source("kernel.h", ending), architecture, (f"SCALAR={scalar}",))
        assert own and all(f"{name}\0".encode() in image for name in own)


@pytest.mark.parametrize("architecture", [90], indirect=True)
def test_each_header_compiles_alone_in_float32(architecture):
    for source in dict.fromkeys(kernels.gpu_sources().values()):
        if source.name != "motion/matching.h":
            assert gpu.compile_source(source, architecture, ("SCALAR=float",)).startswith(b"\x7fELF")


def test_every_kernel_is_declared_where_its_name_is_found():
    code = b"".join(code for name, code in source_files(kernels.LIBRARY.root).items() if name != "common/vectors.h")
    declared = code.count(b"FUSED_KERNEL(") + 2 * code.count(b"FRAME_KERNEL(")
    assert len(kernels.gpu_sources()) == declared - 4  # FRAME_KERNEL's own definition counts four.


@pytest.mark.parametrize("name", ["fast", "fine"])
@pytest.mark.parametrize("scale", [1, 0.5])
def test_what_a_job_launches_is_compiled_ahead(name, scale, monkeypatch):
    launched, ahead, launch = set(), set(), Kernel.__call__

    def noted_launch(kernel, *arguments, **options):
        launched.add(kernel.source)
        launch(kernel, *arguments, **options)

    monkeypatch.setattr(Kernel, "__call__", noted_launch)
    stream = dain.load_model(name).stream(scale=scale, curves=True)
    for _ in range(3):
        stream.push(torch.rand(1, 3, 64, 64))
    stream.render_curved(0.5, 1, None)
    monkeypatch.setattr(kernels.LIBRARY, "status", lambda _: BackendStatus("cuda", "made up"))
    monkeypatch.setattr(gpu, "architecture", lambda _: 61)
    monkeypatch.setattr(gpu, "compile_ahead", lambda build: ahead.add(build.source))
    kernels.compile_ahead(torch.device("cuda", 0), torch.float32, shrinks=scale < 1)
    assert ahead == {source for source in launched if source.name != "cpu.cpp"}

"""The network's kernels are compiled for each kind of card, which needs none to be present."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import torch

import dain
from dain.models.network import kernels
from dain.models.network.blocks import fused, tensor_cores
from dain.models.network.blocks.tiles import TILES
from dain.pipeline.colour import conversion
from dain_ops.runtime import BackendStatus, Kernel, cache, gpu
from dain_ops.runtime.rtc import builds, early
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
        image = builds.compile_source(kernels.LIBRARY.source("kernel.h", ending), architecture, (f"SCALAR={scalar}",))
        assert own and all(f"{name}\0".encode() in image for name in own)


@pytest.mark.parametrize("architecture", [90], indirect=True)
def test_each_header_compiles_alone_in_float32(architecture):
    for source in dict.fromkeys(kernels.gpu_sources().values()):
        if source.name != "motion/matching.h":
            assert builds.compile_source(source, architecture, ("SCALAR=float",)).startswith(b"\x7fELF")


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
    assert {source.name for source in launched - ahead} <= {"cpu.cpp"}
    assert {source.name for source in ahead - launched} <= {"blocks/library.h", "rendering/skipping.h"}  # If it skips.


HEAD_START = """
import sys
from dain.cli import head_start
runtime = head_start._folder("dain_ops") / "runtime"
head_start._module(runtime, "rtc.early").architecture = lambda index: 90 if index == 1 else None
head_start._module(runtime, "rtc.builds").compile_source = lambda source, *rest: repr((source.name, rest)).encode()
head_start.start("cuda:1", "fast")
while threads := set(head_start.threading.enumerate()) - {head_start.threading.main_thread()}:
    threads.pop().join()
assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("architecture", [90], indirect=True)
def test_the_commands_head_start_builds_what_the_job_then_asks_for(architecture, tmp_path, monkeypatch):
    environment = {"DAIN_OPS_CACHE": str(tmp_path), "DAIN_OPS_BACKEND": "auto", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", HEAD_START], env=os.environ | environment, check=True)
    found, card, pairs = set(), torch.device("cuda", 1), []
    with mock.patch.object(fused, "CpuBlock", wraps=fused.CpuBlock) as block:
        dain.load_model("fast").stream(curves=True).push(torch.rand(1, 3, 64, 64))
    for (layers, _, region), _ in block.call_args_list:
        pairs += [pair.shape for pair in tensor_cores.tiled_pairs(layers, region)]
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(builds, "compile_source", None)
    monkeypatch.setattr(kernels.LIBRARY, "status", lambda _: BackendStatus("cuda", "made up"))
    monkeypatch.setattr(kernels, "uses_tensor_cores", lambda *_: True)
    monkeypatch.setattr(gpu, "architecture", lambda _: architecture)
    monkeypatch.setattr(gpu, "compile_ahead", lambda build: found.add(builds.compile_cached(build)))
    kernels.compile_ahead(card, torch.float16)
    conversion._TO_RGB[1].compile_ahead(card, torch.float32)
    for pair in pairs:
        for tile in TILES[pair.width]:
            tensor_cores.KERNEL.compile_ahead(card, torch.float16, pair.defines(tile))
    assert found == {path.read_bytes() for path in tmp_path.iterdir()} and len(found) > 30


@pytest.mark.gpu
def test_the_driver_names_the_card_as_torch_does():
    assert early.architecture(0) == gpu.architecture(0) and early.architecture(99) is None

"""Which card a job gets, and what `dain doctor` says, on machines that are made up."""

import io
import os
import re
import sys
import warnings

import pytest
import torch

import dain_ops
from dain import cards
from dain.cli import doctor, main
from dain.devices import resolve_device
from dain.errors import InputError
from dain.selftest import jobs
from dain_ops.runtime import Kernel

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.fixture
def machine(monkeypatch):
    """Makes torch see cards of these compute capabilities. Those in `broken` fail to launch a kernel."""

    def make(capabilities, builds=CUDA_13, broken=()):
        def ones(size, device):
            if device.index in broken:
                raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nMore advice")
            return torch.zeros(size)

        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"Card {index}")
        if capabilities:
            monkeypatch.setattr(torch, "ones", ones)

    return make


@pytest.fixture
def driver(machine, monkeypatch, tmp_path):
    """Makes torch see no card, while nvidia-smi prints this."""

    def make(listing, cuda_version):
        machine([])
        if os.name == "nt":
            (tmp_path / "nvidia-smi.bat").write_text(f"@echo {listing}\n")
        else:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda_version)

    return make


def choose():
    with warnings.catch_warnings(record=True, action="always") as heard:
        return str(resolve_device("auto")), " ".join(str(warning.message) for warning in heard)


@pytest.mark.parametrize(
    ("capability", "builds"), [((8, 9), CUDA_13), ((12, 0), CUDA_13), ((13, 0), CUDA_13), ((6, 1), CUDA_12_6)]
)
def test_a_card_that_runs_is_taken_quietly(machine, capability, builds):
    machine([capability], builds)
    assert choose() == ("cuda:0", "")


@pytest.mark.parametrize(
    ("capability", "builds", "cure"),
    [((6, 1), CUDA_13, "whl/cu126"), ((12, 0), CUDA_12_6, "whl/cu130"), ((3, 5), CUDA_13, "too old")],
)
def test_a_card_without_code_is_passed_over_with_its_cure(machine, capability, builds, cure, capsys):
    machine([capability], builds)
    device, said = choose()
    assert device == "cpu" and "no code for cuda:0, Card 0" in said and cure in said
    with pytest.raises(InputError, match=cure):
        resolve_device("cuda")
    assert not doctor._examine(torch.device("cuda", 0), "Card 0")
    assert cure in capsys.readouterr().out


def test_auto_goes_on_to_the_first_card_that_runs(machine):
    machine([(6, 1), (8, 6), (8, 6), (8, 6)], broken=[1])
    device, said = choose()
    assert device == "cuda:2" and "no code for cuda:0" in said and "cuda:1 does not run (CUDA error" in said


@pytest.mark.parametrize(
    ("listing", "cuda_version", "advice"),
    [
        ("NVIDIA GeForce RTX 4070, 8.9, 581.29", None, r"RTX 4070.* without CUDA; run: .*whl/cu130$"),
        ("NVIDIA GeForce GTX 1060, 6.1, 581.29", None, r"without CUDA; run: .*whl/cu126$"),
        ("NVIDIA GeForce RTX 3060, 8.6, 550.54.14", "13.0", r"driver 550, which is too old .*; run: .*whl/cu126$"),
        ("NVIDIA GeForce RTX 5080, 12.0, 572.16", "13.0", r"update the driver, then run: .*whl/cu130$"),
        ("NVIDIA GeForce RTX 4070, 8.9, 581.29", "13.0", r"check CUDA_VISIBLE_DEVICES"),
        ("Failed to initialize NVML: Driver/library version mismatch", "13.0", r"restart the machine"),
        ('Field "compute_cap" is not a valid field to query.', "13.0", r"too old for torch; update it"),
    ],
)
def test_a_card_that_torch_cannot_see_is_named_with_its_cure(driver, listing, cuda_version, advice):
    driver(listing, cuda_version)
    device, said = choose()
    assert device == "cpu" and re.search(advice, said)
    with pytest.raises(InputError, match=advice):
        resolve_device("cuda")


def test_the_cure_uses_uv_where_there_is_no_pip(driver, monkeypatch):
    driver("NVIDIA GeForce RTX 4070, 8.9, 581.29", None)
    monkeypatch.setitem(sys.modules, "pip", None)
    assert re.search(r"run: uv pip install --python .* --force-reinstall torch", cards.unseen_card())


def test_nothing_is_said_of_a_card_that_is_hidden_or_absent(driver, monkeypatch):
    driver("No devices were found", None)
    assert choose() == ("cpu", "")
    driver("NVIDIA GeForce RTX 4070, 8.9, 581.29", None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert choose() == ("cpu", "")


def test_the_doctor_and_the_job_both_give_the_cure(driver, tmp_path, capsys):
    driver("NVIDIA GeForce RTX 4070, 8.9, 581.29", None)
    cure = cards.unseen_card()
    assert sys.executable in cure
    assert main(["doctor"]) == 0
    assert cure in capsys.readouterr().out
    jobs.write_clip(tmp_path / "in.mp4")
    assert main(["interpolate", str(tmp_path / "in.mp4"), "--end_frame", "2"]) == 0
    assert capsys.readouterr().err.count(cure) == 1


def test_a_name_that_the_code_page_lacks_is_printed_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", "surrogateescape"))
    monkeypatch.setattr(doctor, "cache_folder", lambda: "Zoë 视频")
    monkeypatch.setattr(doctor, "_examine", lambda *_: True)
    assert main(["doctor"]) == 0
    assert b"Zo\xeb \\u89c6\\u9891" in sys.stdout.buffer.getvalue()


def test_the_doctor_tells_of_two_opencv_packages(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_version", lambda name: None if "contrib" in name else "1")
    doctor._list_packages()
    assert "pip uninstall opencv-python opencv-python-headless" in capsys.readouterr().out


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_the_self_test_passes(device, capsys):
    status = main(["doctor", "--test"])
    report = capsys.readouterr().out
    assert status == 0, report
    for path in ("ops", "model fast", "model fine", "model splat"):
        assert f"  {device}: {path}: passed; " in report
    assert "H.264 in segments: passed; " in report


def test_the_self_test_finds_kernels_that_are_wrong(monkeypatch, capsys):
    launch = Kernel.__call__

    def wrong_launch(kernel, like, extent, target, *arguments, **options):
        launch(kernel, like, extent, target, *arguments, **options)
        if kernel.name == "separable_conv":
            target *= 1.01
        elif kernel.name.startswith("rgb_to_planes"):
            target ^= 4

    assert dain_ops.backend("cpu").backend == "cpu"
    monkeypatch.setattr(Kernel, "__call__", wrong_launch)
    monkeypatch.setattr(dain_ops.shortcuts, "_CACHE", {})  # Those of earlier tests would launch the right kernels.
    monkeypatch.setattr(jobs, "_MODELS", ("fast",))
    assert main(["doctor", "--test"]) == 1
    report = capsys.readouterr().out
    assert "cpu: ops: FAILED; separable_conv is off" in report and "cpu: model fast: FAILED; a frame has" in report

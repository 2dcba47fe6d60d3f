"""Every interface on the device of stand_in_gpu.py. test_other_gpus.py runs this file in a process that has it."""

import warnings
from fractions import Fraction
from importlib import resources

import numpy as np
import OpenEXR
import pytest
import stand_in_gpu
import torch
import yaml

import dain
from dain import devices
from dain.app.worker.machine import machine
from dain.cli import main
from dain.media.picture import Layout, PictureFormat
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.device.placement import place_on_one
from dain.pipeline.on_demand import InputFrame, Numbering, OnDemandPipeline
from dain_ops import selftest
from dain_ops.runtime import trials
from tests.pipeline.doubles import pan, psnr
from tests.players.test_comfyui import comfy, run_node  # noqa: F401
from tests.video.clips import read_clip, write_clip

GPU = torch.device("standin", 0)
FRAMES = np.array(pan(4))


def frames_from(frames, **options):
    return [frame.pixels for frame in dain.interpolate_frames(frames, **options)]


def auto():
    with warnings.catch_warnings(record=True, action="always") as heard:
        return devices.resolve_device("auto"), " ".join(str(warning.message) for warning in heard)


@pytest.mark.parametrize(("fault", "reason"), [("wrong", "dB against the reference"), ("crash", "crashed with status")])
def test_a_faulty_device_is_not_used(fault, reason, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    trials.forget_outcomes()
    device, said = auto()
    assert device == devices.CPU and "Stand-in GPU, failed its check" in said and reason in said
    with pytest.raises(dain.InputError, match=reason):
        dain.load_model(device="standin")


def test_the_doctor_checks_it_and_later_runs_do_not(capsys, monkeypatch):
    assert main(["doctor"]) == 0
    assert "check: passed; a 720p frame takes" in capsys.readouterr().out
    trials._outcomes.clear()
    monkeypatch.setattr(trials, "_run", None)
    assert devices.resolve_device("standin") == GPU
    assert auto() == (devices.CPU, "")  # Plain PyTorch, passed through Python, is far slower than the CPU's kernels.


@pytest.fixture
def as_if_faster(monkeypatch):
    monkeypatch.setattr(devices, "first_use", lambda _: trials.Outcome(None, {"seconds": 1, "cpu_seconds": 2}))


def test_auto_and_the_app_take_it_where_it_is_faster(as_if_faster):
    assert auto() == (GPU, "")
    assert list(machine()) == [{"device": "standin", "card": "Stand-in GPU", "faults": []}]


@pytest.mark.parametrize(
    ("pixel_format", "options"),
    [
        ("yuv420p", []),
        ("yuv420p10le", ["--model=fine", "--scale=0.5", "--precision=float32"]),
        ("yuva420p", ["--model=splat", "--shutter=180"]),
    ],
)
def test_the_command_line(pixel_format, options, tmp_path, capsys):
    source = write_clip(tmp_path / "in.mkv", list(FRAMES), "ffv1", pix_fmt=pixel_format)
    for device in ("standin", "cpu"):
        output = ["-o", str(tmp_path / f"{device}.mkv"), "--codec=ffv1", "--lossless"]
        assert main(["interpolate", str(source), *output, "--device", device, *options]) == 0
    said = capsys.readouterr().err
    assert "on standin:0" in said and "float32" not in said and "warning" not in said
    found, expected = (read_clip(tmp_path / f"{device}.mkv").samples for device in ("standin", "cpu"))
    assert psnr(found, expected, peak=float(expected.max())) > 45


@pytest.mark.parametrize("frames", [FRAMES, FRAMES.astype(np.float32) / 255], ids=["bytes", "floats"])
def test_tensors_stay_on_it(frames):
    made = frames_from(torch.from_numpy(frames).to(GPU))
    assert {frame.device for frame in made} == {GPU}
    assert psnr(torch.stack(made).cpu().numpy(), np.array(frames_from(frames, device="cpu")), float(frames.max())) > 45


def test_tensors_on_it_become_a_file(tmp_path):
    result = dain.interpolate_video(torch.from_numpy(FRAMES).to(GPU), tmp_path / "out.mp4")
    assert (result.device, len(read_clip(result.output).arrays())) == ("standin:0", 8)


def test_a_call_of_the_model():
    pair = (torch.from_numpy(FRAMES[:2]).permute(0, 3, 1, 2) / 255).split(1)
    found = dain.load_model(device="standin")(*(frame.to(GPU) for frame in pair), 0.25)
    assert psnr(found.cpu().numpy(), dain.load_model()(*pair, 0.25).numpy(), peak=1) > 60


def test_the_ops():
    assert selftest.trial(GPU)["error"] < 1e-5


def test_a_player():
    grey, rate, numbering = FRAMES[..., 1].copy(), Fraction(24), Numbering(4, Fraction(2))
    picture, placed = PictureFormat(64, 48, Layout("gray", 8)), place_on_one("fast", None, "standin", Settings())
    server = OnDemandPipeline(picture, rate, numbering, Settings(), placed, lambda planes: planes[0].copy(), Notices())
    made = server.frame(3, [InputFrame([grey[each]].copy, 1 / rate) for each in numbering.neighbours(1)])
    assert psnr(made, frames_from(iter(grey), device="cpu")[3]) > 45


def test_comfyui(comfy, as_if_faster):  # noqa: F811
    comfy.model_management.get_torch_device.return_value = GPU
    images = torch.from_numpy(FRAMES) / 255
    made = run_node("DainInterpolate", images=images)[0]
    assert comfy.model_management.free_memory.call_args.args[1] == GPU
    assert psnr(made.numpy(), torch.stack(frames_from(images, device="cpu")).numpy(), peak=1) > 45


def test_linear_light_and_the_other_commands(tmp_path, capsys):
    clip = str(write_clip(tmp_path / "in.mp4", 3))
    for index, frame in enumerate(FRAMES[:2]):
        OpenEXR.File({}, {"RGB": frame.astype(np.float32) / 64}).write(str(tmp_path / f"{index}.exr"))
    exr = ["interpolate", str(tmp_path / "%d.exr"), "-o", str(tmp_path / "out/%d.exr"), "--shutter=180"]
    for command in exr, ["compare", clip, "-o", str(tmp_path / "page.html")], ["evaluate", clip]:
        assert main([*command, "--device=standin"]) == 0
    assert "PSNR" in capsys.readouterr().out and (tmp_path / "page.html").exists() and any((tmp_path / "out").iterdir())


def test_apples_gpu_has_every_op_that_the_tests_above_used():
    """By torch's own table of kernels, which every build of it holds."""
    table = resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(table.read_bytes(), yaml.CSafeLoader)}

    def has_kernel(name):
        entry = entries[name]
        keys, delegate = " ".join(entry.get("dispatch", [])), entry.get("structured_delegate")
        return "MPS" in keys or "Composite" in keys or (has_kernel(delegate) if delegate else not keys)

    names = {op.name().removeprefix("aten::") for op in stand_in_gpu.ops_seen}
    assert len(names) > 50 and sorted(name for name in names if not has_kernel(name)) == []


def test_training(tmp_path):
    clip, run = str(write_clip(tmp_path / "in.mp4", 6)), tmp_path / "run"
    options = ["--device=standin", "--crop=32", "--batch-size=2", "--steps=2"]
    assert main(["train", clip, "--validation", clip, "--out", str(run), *options]) == 0
    assert dain.load_model(weights=run / "model.safetensors")

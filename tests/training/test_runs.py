"""`dain train` and `dain evaluate`, as a user runs them."""

import json
import math
import re
import signal
import subprocess
import sys
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import dain
from dain.cli import main
from dain.migrations import CHECKPOINT
from dain.storage import read_tensors, write_tensors
from dain.training import run as training_run
from dain.training.checkpoint import Checkpoint
from dain.training.data.clips import Triplet
from dain.training.evaluation import score
from dain.training.losses import objective
from dain.training.step import TrainingStep


def train(data, out, *options, device="cpu"):
    return main(["train", str(data), "--out", str(out), "--device", device, "--crop=32", "--batch-size=2", *options])


def at_step(monkeypatch, number, action):
    original = TrainingStep.__call__

    def step(self, index, progress):
        original(self, index, progress)
        if index + 1 == number:
            action(self)

    monkeypatch.setattr(TrainingStep, "__call__", step)


def validation_psnrs(text):
    return [float(value) for value in re.findall(r"validation (?:before|after).*PSNR ([\d.]+)", text)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_training_from_scratch_learns(triplets, tmp_path, capsys, device):
    options = ["--steps=60", "--real-share=0.75", "--batch-size=4", "--tensorboard"]
    assert train(triplets, tmp_path / "run", *options, device=device) == 0
    before, after = validation_psnrs(capsys.readouterr().err)
    assert after > before + 1

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    tags = EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload().Tags()
    assert {"loss", "validation/psnr"} <= set(tags["scalars"]) and tags["images"]
    weights = str(tmp_path / "run" / "model.safetensors")
    assert main(["evaluate", str(triplets / "5"), "--weights", weights, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["psnr"] == pytest.approx(after, abs=0.05)


def test_an_interrupted_run_resumes_to_the_same_bits(triplets, resnet, tmp_path, monkeypatch):
    materials = ["--perceptual-network", str(resnet), "--pictures", str(triplets / "0")]
    options = ["--steps=12", "--real-share=0.5", "--pool-gigabytes=0.00006", *materials]  # Small enough to stream.
    assert train(triplets, tmp_path / "whole", *options) == 0
    at_step(monkeypatch, 4, lambda _: signal.raise_signal(signal.SIGINT))
    at_step(monkeypatch, 9, lambda _: signal.raise_signal(signal.SIGTERM))
    assert train(triplets, tmp_path / "broken", *options) == 130
    assert Checkpoint.load(tmp_path / "broken").step == 4
    assert train(triplets, tmp_path / "broken", "--resume", *materials) == 143
    assert Checkpoint.load(tmp_path / "broken").step == 9
    assert train(triplets, tmp_path / "broken", "--resume", *materials) == 0
    whole, resumed = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("whole", "broken"))
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)


def test_a_resumed_run_shows_the_right_time_left(triplets, tmp_path, monkeypatch, capsys):
    at_step(monkeypatch, 6, lambda _: signal.raise_signal(signal.SIGTERM))
    assert train(triplets, tmp_path / "run", "--steps=10") == 143
    capsys.readouterr()
    clock = mock.Mock(return_value=0)
    monkeypatch.setattr("tqdm.std.time", clock)
    for step in range(7, 11):
        at_step(monkeypatch, step, lambda _: clock.configure_mock(return_value=clock() + 60.1))
    assert train(triplets, tmp_path / "run", "--resume") == 0
    shown = capsys.readouterr().err
    assert re.search(r"(\d+)%", shown)[1] == "60"
    time_left = {int(step): left for left, step in re.findall(r"<([\d:]+), step (\d+)", shown)}
    assert time_left == {7: "03:00", 8: "02:00", 9: "01:00", 10: "00:00"}


def test_a_checkpoint_without_the_optional_settings_resumes(triplets, tmp_path, monkeypatch):
    at_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGINT))
    assert train(triplets, tmp_path / "run", "--steps=4", "--init=fast") == 130
    path = tmp_path / "run" / "checkpoint.safetensors"
    tensors, record = read_tensors(path, CHECKPOINT)
    assert record["settings"].pop("flow_guidance") == 0.15
    assert record["settings"].pop("overlay_weight") == 0.2
    write_tensors(path, CHECKPOINT, tensors, record | {"version": 1})
    assert train(triplets, tmp_path / "run", "--resume") == 0
    finished = Checkpoint.load(tmp_path / "run")
    assert (finished.step, finished.settings.flow_guidance, finished.settings.overlay_weight) == (4, 1, 0.02)


def test_overlay_weight_raises_the_loss_on_overlays(triplets, tmp_path, capsys):
    def loss(weight):
        assert train(triplets, tmp_path / weight, "--steps=1", "--batch-size=32", "--overlay-weight", weight) == 0
        return float(re.findall(r"loss ([\d.]+)", capsys.readouterr().err)[-1])

    assert loss("1") > loss("0")


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(triplets, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(training_run, "_SECONDS_BETWEEN_SAVES", 0)
    at_step(monkeypatch, 3, lambda _: monkeypatch.setattr(objective, "_DETAIL_WEIGHT", math.nan))
    assert train(triplets, tmp_path / "run", "--steps=8") == 1
    assert "NaN" in capsys.readouterr().err
    kept = Checkpoint.load(tmp_path / "run")
    assert kept.step == 3 and all(tensor.isfinite().all() for tensor in kept.optimizer_state.values())
    dain.load_model(weights=tmp_path / "run" / "model.safetensors")


def test_a_wild_learning_rate_ends_with_a_message(triplets, tmp_path, capsys):
    assert train(triplets, tmp_path / "run", "--steps=8", "--batch-size=1", "--crop=64", "--lr=1e9") == 1
    assert "NaN" in capsys.readouterr().err


def test_offline_it_warns_once_and_trains_without_the_perceptual_terms(triplets, resnet, tmp_path, capsys):
    def run(name, *options):
        assert train(triplets, tmp_path / name, "--steps=1", *options) == 0
        messages = capsys.readouterr().err
        return messages.count("cannot fetch"), float(re.findall(r"loss ([\d.]+)", messages)[-1])

    offline, local = run("offline"), run("local", "--perceptual-network", str(resnet))
    assert offline[0] == 1 and run("without", "--perceptual-weight=0") == (0, offline[1])
    assert local[0] == 0 and local[1] > offline[1]


def test_a_wrong_perceptual_network_is_named(triplets, tmp_path, capsys):
    assert train(triplets, tmp_path / "run", "--perceptual-network", str(triplets / "0" / "im1.png")) == 2
    assert "im1.png is not a ResNet-18" in capsys.readouterr().err


def test_half_weights_are_half_the_size_and_load_as_float32(triplets, tmp_path):
    assert train(triplets, tmp_path / "run", "--steps=1", "--half") == 0
    path = tmp_path / "run" / "model.safetensors"
    assert {tensor.dtype for tensor in load_file(path).values()} == {torch.float16}
    exact = Checkpoint.load(tmp_path / "run").model.state_dict()
    torch.testing.assert_close(dain.load_model(weights=path).state_dict(), exact, atol=1e-6, rtol=1e-3)


def test_a_run_is_never_overwritten_or_mixed_with_another(triplets, tmp_path, capsys, write_triplet):
    assert train(triplets, tmp_path / "run", "--steps=1") == 0
    stored = (tmp_path / "run" / "checkpoint.safetensors").read_bytes()
    assert train(triplets, tmp_path / "run", "--steps=1") == 2
    assert train(triplets, tmp_path / "run", "--resume", "--seed=5") == 2
    write_triplet(triplets / "00")
    assert train(triplets, tmp_path / "run", "--resume") == 2
    errors = capsys.readouterr().err
    assert all(cause in errors for cause in ("already holds a run", "--seed 0, not 5", "other footage"))
    assert (tmp_path / "run" / "checkpoint.safetensors").read_bytes() == stored


@pytest.mark.parametrize(
    "option", ["--steps=0", "--minutes=nan", "--crop=100", "--lr=-1", "--real-share=2", "--model=splat", "--resume"]
)
def test_nonsense_options_fail_before_anything_is_written(triplets, tmp_path, option):
    assert train(triplets, tmp_path / "run", option) == 2
    assert not (tmp_path / "run").exists()


def test_fine_tuning_on_a_video_with_the_papers_flags(tmp_path, pan, write_video, capsys):
    video = write_video(tmp_path / "clip.mkv", pan(0, 12))
    flags = [
        "--datasetPath",
        str(video),
        "--pretrained",
        "fast",
        "--batch_size",
        "2",
        "--numEpoch",
        "1",
        "--lr",
        "1e-5",
    ]
    assert main(["train", *flags, "--crop=32", "--device=cpu", "--out", str(tmp_path / "run")]) == 0
    run = Checkpoint.load(tmp_path / "run")
    assert (run.step, run.settings.batch_size, run.settings.learning_rate) == (4, 2, 1e-5)
    shipped = dain.load_model("fast").state_dict()
    assert 0 < max(float((tensor - shipped[key]).abs().max()) for key, tensor in run.model.state_dict().items()) < 1e-3
    assert len(validation_psnrs(capsys.readouterr().err)) == 2


_WORKER = """
import os, sys
from dain.cli import train
from dain.cli import main
from dain.loading import save_weights
from pathlib import Path

original = train.train
def train_and_keep(run, *arguments, **options):
    original(run, *arguments, **options)
    save_weights(run.model, Path(f"rank{os.environ['RANK']}.safetensors"))
train.train = train_and_keep
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_two_processes_train_one_model(triplets, tmp_path, pytestconfig, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    (tmp_path / "worker.py").write_text(_WORKER)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    options = ["train", str(triplets), "--out=run", "--steps=3", "--crop=32", "--batch-size=2", "--device=cpu"]
    subprocess.run([*torchrun, "worker.py", *options], cwd=tmp_path, check=True, timeout=200)
    assert train(triplets, tmp_path / "alone", "--steps=3") == 0
    names = ("rank0.safetensors", "rank1.safetensors", "run/model.safetensors", "alone/model.safetensors")
    first, second, saved, alone = (torch.cat([w.flatten() for w in load_file(tmp_path / n).values()]) for n in names)
    assert torch.equal(first, second) and torch.equal(first, saved)
    assert not torch.allclose(first, alone, atol=1e-4)  # The second process brought samples of its own.


def test_aligned_psnr_forgives_a_shift_but_not_a_blur(pan):
    truth, shifted = pan(0, 2, 128, 96)
    triplet = Triplet("", truth, truth, truth)
    off, blurred = score(shifted, triplet), score(cv2.blur(truth, (5, 5)), triplet)
    assert off.psnr < blurred.psnr and off.aligned_psnr > off.psnr + 10
    assert blurred.aligned_psnr < blurred.psnr + 1


def test_scores_of_a_known_error(pan):
    truth = pan(0, 1)[0] // 2
    scores = score(truth + 3, Triplet("", truth, truth, truth))
    assert (scores.ie, scores.sharpness) == (3, 1)
    assert scores.psnr == pytest.approx(20 * math.log10(255 / 3))
    flat = np.full_like(truth, 100)
    assert score(flat + 10, Triplet("", flat, flat, flat)).ssim == pytest.approx(22006.5025 / 22106.5025, abs=1e-4)
    assert score(flat, Triplet("", truth, truth, truth)).ssim < 0.5


def test_keep_motion_changes_only_the_rendering_stage_also_when_resumed(triplets, tmp_path, monkeypatch):
    options = ["--init=fast", "--keep-motion", "--steps=2", "--real-share=0.5"]
    with monkeypatch.context() as patch:
        at_step(patch, 1, lambda _: signal.raise_signal(signal.SIGINT))
        assert train(triplets, tmp_path, *options) != 0
    assert train(triplets, tmp_path, "--resume") == 0
    before, after = dain.load_model("fast", "cpu").state_dict(), load_file(tmp_path / "model.safetensors")
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"rendering"}


def test_keep_motion_needs_weights_to_keep(triplets, tmp_path, capsys):
    assert train(triplets, tmp_path, "--keep-motion", "--steps=1") != 0
    assert "needs --init" in capsys.readouterr().err

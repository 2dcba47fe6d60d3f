"""Weights and checkpoints that earlier releases wrote, with the results that they got from them."""

import shutil

import numpy as np
import pytest
import torch
from write_training_files import frame_pair, run_folder, write_footage

import dain
from dain.cli import main
from dain.migrations import CHECKPOINT
from dain.storage import read_tensors, write_tensors
from dain.training.checkpoint import Checkpoint

RELEASES = ["0.1", "0.2"]


@pytest.mark.parametrize("release", RELEASES)
def test_their_weights_give_the_same_frame(release):
    run, frames = run_folder(release), frame_pair()
    model = dain.load_model(weights=run / "model.safetensors")
    stream = model.stream(precision="float32")
    for frame in frames:
        stream.push(frame)
    for middle in (model(*frames, 0.3), stream.render(0.3).clamp(0, 1)):
        np.testing.assert_allclose(middle, np.load(run / "results.npz")["middle"], atol=1e-4)
    assert model.has_curves == (release != "0.1")


@pytest.mark.parametrize("release", RELEASES)
def test_their_runs_finish_with_their_settings(release, tmp_path, capsys):
    begun, folder = Checkpoint.load(run_folder(release)), shutil.copytree(run_folder(release), tmp_path / "run")
    assert main(["train", str(write_footage(tmp_path)), "--out", str(folder), "--resume", "--device=cpu"]) == 0
    finished = Checkpoint.load(folder)
    assert (begun.step, finished.step, finished.settings) == (30, 33, begun.settings)
    assert finished.optimizer_state["steps"] == 33
    assert (finished.settings.overlay_weight, finished.half) == {"0.1": (0.02, False), "0.2": (0.2, True)}[release]
    assert "cannot fetch" not in capsys.readouterr().err


def test_a_run_that_0_1_began_and_0_2_continued_opens(tmp_path):
    tensors, record = read_tensors(run_folder("0.1") / "checkpoint.safetensors", CHECKPOINT)
    as_0_2_saves_it = record | {"version": 2, "settings": record["settings"] | {"aligned": False}}
    write_tensors(tmp_path / "checkpoint.safetensors", CHECKPOINT, tensors, as_0_2_saves_it)
    assert Checkpoint.load(tmp_path).settings == Checkpoint.load(run_folder("0.1")).settings


@pytest.mark.parametrize("flags", [[], ["--add-stages"]])
def test_fine_tuning_weights_of_0_1_adds_stages_only_when_asked(tmp_path, flags):
    run = run_folder("0.1")
    options = ["--init", str(run / "model.safetensors"), "--steps=1", "--crop=32", "--lr=1e-6", "--device=cpu", *flags]
    assert main(["train", str(write_footage(tmp_path)), "--out", str(tmp_path / "run"), *options]) == 0
    before, after = (dain.load_model(weights=folder / "model.safetensors") for folder in (run, tmp_path / "run"))
    assert after.has_curves == (after.motion.search is not None) == bool(flags)
    torch.testing.assert_close(after.motion.update.state_dict(), before.motion.update.state_dict(), atol=1e-4, rtol=0)

"""Weights and a checkpoint that release 0.1 wrote, with the results that it got from them."""

import shutil

import numpy as np
import pytest
import torch
from write_training_files import RUN, sample, write_footage

import dain
from dain.cli import main
from dain.training.batches import Batch
from dain.training.checkpoint import Checkpoint
from dain.training.losses.objective import objective_for


def test_its_weights_give_the_same_frame():
    model, frames = dain.load_model(weights=RUN / "model.safetensors"), sample()[0]
    stream = model.stream()
    for frame in (frames[:1, 0], frames[:1, 2]):
        stream.push(frame)
    for middle in (model(frames[:1, 0], frames[:1, 2], 0.3), stream.render(0.3).clamp(0, 1)):
        np.testing.assert_allclose(middle, np.load(RUN / "results.npz")["middle"], atol=1e-4)
    assert not model.has_curves


def test_its_checkpoint_finishes_with_the_loss_that_it_began_with(tmp_path, capsys):
    run, (frames, t, velocity, covered) = Checkpoint.load(RUN), sample()
    flows, curvature = torch.stack([velocity, -velocity]), torch.zeros(2, 2, 1, 1)
    batch = Batch(frames, t, flows, velocity.repeat(1, 2, 1, 1), curvature, covered, 3.0 * covered)
    loss = objective_for(run.model, run.settings)(batch, torch.ones(()))
    assert loss.item() == pytest.approx(np.load(RUN / "results.npz")["loss"], rel=1e-4)

    shutil.copytree(RUN, tmp_path / "run")
    assert (
        main(["train", str(write_footage(tmp_path)), "--out", str(tmp_path / "run"), "--resume", "--device=cpu"]) == 0
    )
    finished = Checkpoint.load(tmp_path / "run")
    assert (run.step, finished.step, finished.settings) == (30, 33, run.settings)
    assert "cannot fetch" not in capsys.readouterr().err


@pytest.mark.parametrize("flags", [[], ["--add-stages"]])
def test_fine_tuning_its_weights_adds_stages_only_when_asked(tmp_path, flags):
    options = ["--init", str(RUN / "model.safetensors"), "--steps=1", "--crop=32", "--lr=1e-6", "--device=cpu", *flags]
    assert main(["train", str(write_footage(tmp_path)), "--out", str(tmp_path / "run"), *options]) == 0
    before, after = (dain.load_model(weights=folder / "model.safetensors") for folder in (RUN, tmp_path / "run"))
    assert after.has_curves == (after.motion.search is not None) == bool(flags)
    torch.testing.assert_close(after.motion.update.state_dict(), before.motion.update.state_dict(), atol=1e-4, rtol=0)

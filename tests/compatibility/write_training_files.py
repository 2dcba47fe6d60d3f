"""Writes written_by_0_1/run. Run it with PYTHONPATH set to a checkout of commit 7de22c7."""

import signal
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

RUN = Path(__file__).parent / "written_by_0_1" / "run"


def pan():
    y, x = np.mgrid[:32, :64]
    picture = np.dstack([np.sin(x / 3) * np.cos(y / 4), np.sin((x + y) / 5), np.cos(x * y / 90)])
    return [(127 + 120 * picture[:, left : left + 32]).astype(np.uint8) for left in range(0, 24, 3)]


def write_footage(folder):
    (folder / "pan").mkdir()
    for index, frame in enumerate(pan()):
        cv2.imwrite(str(folder / "pan" / f"{index}.png"), frame)
    return folder / "pan"


def sample():
    """A batch of one scene and one real triplet: frames, t, the scene's velocity, and where an overlay lies."""
    frames = torch.from_numpy(np.stack(pan()[:6])).permute(0, 3, 1, 2).unflatten(0, (2, 3)).contiguous() / 255
    velocity = torch.tensor([-6.0, 0]).view(1, 2, 1, 1).repeat(1, 1, 32, 32)
    return frames, torch.tensor([0.5, 0.5]), velocity, frames[:, 1, :1] > 0.9


def main():
    from dain.cli import main as dain
    from dain.loading import load_model, save_weights
    from dain.models import Network, NetworkSize
    from dain.training.batches import Batch
    from dain.training.losses.objective import Objective
    from dain.training.step import TrainingStep

    step = TrainingStep.__call__
    TrainingStep.__call__ = lambda self, index, progress: (
        step(self, index, progress),
        index == 29 and signal.raise_signal(signal.SIGINT),
    )
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        save_weights(Network(NetworkSize((8, 0), (8, 0), (8, 1), (8, 0), (8, 0), (8, 1))), Path(folder, "start"))
        options = [
            "--init",
            f"{folder}/start",
            "--steps=33",
            "--crop=32",
            "--batch-size=2",
            "--lr=0.01",
            "--device=cpu",
        ]
        assert dain(["train", str(write_footage(Path(folder))), "--out", str(RUN), *options]) == 130
    model, (frames, t, velocity, covered) = load_model(weights=RUN / "model.safetensors"), sample()
    loss = Objective(model, 0.015)(Batch(frames, t, velocity[:, None].repeat(1, 3, 1, 1, 1), covered), torch.ones(()))
    np.savez(RUN / "results.npz", middle=model(frames[:1, 0], frames[:1, 2], 0.3).numpy(), loss=loss.numpy())


if __name__ == "__main__":
    main()

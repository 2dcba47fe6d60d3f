"""Writes a release's unfinished run. Set PYTHONPATH to a checkout of that release: 7de22c7 is 0.1, ecb6995 is 0.2."""

import dataclasses
import signal
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch


def run_folder(release):
    return Path(__file__).parent / f"written_by_{release.replace('.', '_')}" / "run"


def pan():
    y, x = np.mgrid[:32, :64]
    picture = np.dstack([np.sin(x / 3) * np.cos(y / 4), np.sin((x + y) / 5), np.cos(x * y / 90)])
    return [(127 + 120 * picture[:, left : left + 32]).astype(np.uint8) for left in range(0, 24, 3)]


def write_footage(folder):
    (folder / "pan").mkdir()
    for index, frame in enumerate(pan()):
        cv2.imwrite(str(folder / "pan" / f"{index}.png"), frame)
    return folder / "pan"


def frame_pair():
    return torch.from_numpy(np.stack(pan()[:3:2])).permute(0, 3, 1, 2).contiguous()[:, None] / 255


def main():
    from dain import __version__
    from dain.cli import main as dain
    from dain.loading import load_model, save_weights
    from dain.models import Network, NetworkSize
    from dain.training.step import TrainingStep

    step = TrainingStep.__call__
    TrainingStep.__call__ = lambda self, index, progress: (
        step(self, index, progress),
        index == 29 and signal.raise_signal(signal.SIGINT),
    )
    release = __version__.rpartition(".")[0]
    run, size = run_folder(release), NetworkSize((8, 0), (8, 0), (8, 1), (8, 0), (8, 0), (8, 1))
    options = ["--steps=33", "--crop=32", "--batch-size=2", "--lr=0.01", "--device=cpu"]
    if release != "0.1":
        size = dataclasses.replace(size, search=(8, 0)).with_all_stages()
        options += ["--half", "--perceptual-weight=0"]
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        save_weights(Network(size), Path(folder, "start"))
        footage = str(write_footage(Path(folder)))
        assert dain(["train", footage, "--out", str(run), "--init", f"{folder}/start", *options]) == 130
    model = load_model(weights=run / "model.safetensors")
    np.savez(run / "results.npz", middle=model(*frame_pair(), 0.3).numpy())


if __name__ == "__main__":
    main()

"""`dain evaluate` at several t, and with LPIPS."""

import json

import pytest
import torch
from safetensors.torch import save_file

from dain.cli import main
from dain.training.data.clips import read_triplets
from dain.training.data.discovery import find_clips
from dain.training.lpips import Lpips


@pytest.fixture
def lpips_file(tmp_path):
    """In the layout of the real one, with eight channels throughout and random weights."""
    generator, state = torch.Generator().manual_seed(0), {}
    for index, size in enumerate([11, 5, 3, 3, 3]):
        state[f"conv{index}.weight"] = torch.randn(8, 8 if index else 3, size, size, generator=generator)
        state[f"conv{index}.bias"] = torch.zeros(8)
        state[f"linear{index}.weight"] = torch.rand(1, 8, 1, 1, generator=generator)
    save_file(state, tmp_path / "lpips.safetensors")
    return tmp_path / "lpips.safetensors"


def test_each_t_is_scored_against_its_own_frame(tmp_path, pan, write_video, lpips_file, capsys):
    command = ["evaluate", str(write_video(tmp_path / "pan.mkv", pan(0, 6, 96, 64))), "--factor=4", "--device=cpu"]
    assert main([*command, "--json", "--lpips", str(lpips_file)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["triplets"], [row["t"] for row in report["by_t"]]) == (6, [0.25, 0.5, 0.75])
    assert min(row["psnr"] for row in report["by_t"]) > 28  # The frame next to the true one has less than 20.
    assert report["lpips"] == pytest.approx(sum(row["lpips"] for row in report["each"]) / 6) != 0
    assert main(command) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(": PSNR")[0].strip() for line in lines[1:]] == ["t = 0.250", "t = 0.500", "t = 0.750"]


def test_a_long_video_gives_every_run_of_frames_once(tmp_path, pan, write_video):
    (clip,) = find_clips([write_video(tmp_path / "pan.mkv", pan(0, 60))], "test")
    found = [(int(triplet.name.split()[-1]), triplet.t) for triplet in read_triplets(clip, 3)]
    assert found == [(first + step, step / 3) for first in range(57) for step in (1, 2)]


def test_lpips_is_zero_for_the_truth_and_grows_with_the_error(pan, lpips_file):
    lpips, frames = Lpips(lpips_file, torch.device("cpu")), pan(0, 4)
    same, near, far = (lpips(frames[index], frames[0])[0] for index in (0, 1, 3))
    assert 0 == same < near < far


def test_what_cannot_be_scored_is_refused_with_its_cause(triplets, resnet, tmp_path, capsys):
    (tmp_path / "text").write_text("no weights")
    causes = {
        "--factor=4": "needs 5 frames in a row, and the longest clip has 3",
        "--factor=17": "from 2 to 16",
        f"--lpips={tmp_path / 'missing'}": "no such file",
        f"--lpips={tmp_path / 'text'}": "does not hold the weights of LPIPS",
        f"--lpips={resnet}": "does not hold the weights of LPIPS",
    }
    for option, cause in causes.items():
        assert main(["evaluate", str(triplets), "--device=cpu", option]) == 2
        assert cause in capsys.readouterr().err

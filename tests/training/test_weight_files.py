"""Files that are too large, or that describe more than they hold, are refused before they cost memory."""

import hashlib
import os
import zipfile

import pytest
import torch

import dain
from dain.migrations import CHECKPOINT, WEIGHTS, FileFormat
from dain.storage import read_tensors, write_tensors
from dain.training.checkpoint import Checkpoint
from dain.training.losses.perception import Perception

OPENERS = {
    "model.safetensors": lambda path: dain.load_model(weights=path),
    "checkpoint.safetensors": lambda path: Checkpoint.load(path.parent),
    "best.pth": lambda path: dain.load_model("dain", weights=path),
    "resnet.safetensors": lambda path: Perception(path, torch.device("cpu"), torch.float32),
}


@pytest.mark.posix  # Elsewhere the empty part of the file would take room on the disk.
@pytest.mark.parametrize("name", OPENERS)
def test_a_file_beyond_the_limit_is_refused(tmp_path, name):
    limit = 3 if name.startswith("checkpoint") else 1
    (tmp_path / name).write_bytes(b"\x80\x02" if name.endswith(".pth") else b"")
    os.truncate(tmp_path / name, limit * 10**9 + 1)
    with pytest.raises(dain.InputError, match=f"at most {limit} GB"):
        OPENERS[name](tmp_path / name)


def test_an_archive_counts_by_its_unpacked_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "best.pth", "w") as archive:
        archive.writestr("best/data/0", b"")
        archive.getinfo("best/data/0").file_size = 2 * 10**9
    with pytest.raises(dain.InputError, match=r"holds 2\.00 GB"):
        dain.load_model("dain", weights=tmp_path / "best.pth")


@pytest.mark.parametrize(("name", "file_format"), [("model", WEIGHTS), ("checkpoint", CHECKPOINT)])
def test_a_network_that_the_file_does_not_hold_is_never_built(tmp_path, monkeypatch, name, file_format):
    blocks = ("encoder_quarter", "encoder_eighth", "motion", "refine_eighth", "refine_quarter", "synthesis")
    record = {
        "architecture": "network",
        "size": dict.fromkeys(blocks, (1024, 32)),
        "sha256": hashlib.sha256().hexdigest(),
    }
    path = tmp_path / f"{name}.safetensors"
    write_tensors(path, file_format, {}, record)
    monkeypatch.setattr(torch.nn.Conv2d, "reset_parameters", lambda _: pytest.fail("a layer was filled"))
    with pytest.raises(dain.InputError, match=r"does not hold the network.*0 weights are too few"):
        OPENERS[path.name](path)


def test_a_file_takes_each_later_step_once_and_in_order(tmp_path):
    def noting(version):
        return lambda record: record | {"steps": [*record["steps"], version]}

    written, later = (FileFormat("test", 1, {n: noting(n) for n in range(2, newest + 1)}) for newest in (2, 4))
    write_tensors(tmp_path / "file", written, {}, {"steps": []})
    assert read_tensors(tmp_path / "file", later)[1] == {"kind": "test", "version": 4, "steps": [3, 4]}


def test_an_old_checkpoint_with_no_settings_is_called_damaged(tmp_path):
    write_tensors(tmp_path / "checkpoint.safetensors", CHECKPOINT, {}, {"version": 1})
    with pytest.raises(dain.InputError, match="damaged"):
        Checkpoint.load(tmp_path)

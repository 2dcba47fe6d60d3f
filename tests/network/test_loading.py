import json
import pickle

import pytest
import safetensors.torch
import torch

import dain
from dain.cli import main
from dain.devices import resolve_device
from dain.errors import InputError
from dain.loading import save_weights


@pytest.fixture
def weights(restless_network, tmp_path):
    save_weights(restless_network, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, **changes):
    with safetensors.safe_open(path, "pt") as file:
        record = json.loads(file.metadata()["dain"]) | changes
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), {"dain": json.dumps(record)}))


def test_weights_round_trip(restless_network, weights):
    loaded = dain.load_model(weights=weights)
    frames = torch.rand(2, 1, 3, 20, 28)
    assert not loaded.training and torch.equal(loaded(*frames), restless_network(*frames))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "no such file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4] + b"\1\2\3\4"), "checksum"),
        (lambda path: safetensors.torch.save_file({"x": torch.ones(1)}, path), "not a dain weights file"),
        (lambda path: torch.save({"x": torch.ones(1)}, path), "only --model dain"),
        (lambda path: rewrite(path, version=4), "upgrade dain"),
        (lambda path: rewrite(path, kind="checkpoint"), "a checkpoint file"),
        (lambda path: rewrite(path, architecture="later"), "unknown architecture 'later'"),
        (lambda path: rewrite(path, size={"motion": [10**6, 1]}), "does not hold the network"),
    ],
)
def test_wrong_weights_are_refused(weights, damage, cause):
    damage(weights)
    with pytest.raises(InputError, match=cause):
        dain.load_model(weights=weights)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "best.pth").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(InputError, match="more than tensors"):
        dain.load_model("dain", weights=tmp_path / "best.pth")
    assert not (tmp_path / "ran").exists()


def test_the_papers_model_explains_what_it_needs():
    with pytest.raises(InputError, match=r"--weights.*best\.pth"):
        dain.load_model("dain")


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta", ""])
def test_a_missing_device_is_an_error(device):
    with pytest.raises(InputError):
        resolve_device(device)


def test_doctor_says_which_backend_runs_and_why(capsys, monkeypatch):
    assert main(["doctor"]) == 0
    assert "network: C++ kernels; loaded from" in capsys.readouterr().out
    monkeypatch.setenv("DAIN_OPS_BACKEND", "reference")
    assert main(["doctor"]) == 0
    assert "ops: PyTorch reference; DAIN_OPS_BACKEND=reference" in capsys.readouterr().out

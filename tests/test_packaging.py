"""What users install, run from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest

pytestmark = pytest.mark.slow

PIP = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "-q",
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--no-cache-dir",
]


@pytest.fixture
def source(tmp_path, pytestconfig):
    """A copy of what a clone holds, so that building leaves nothing in the checkout."""
    root, copy = pytestconfig.rootpath, tmp_path / "source"
    for folder in ("dain", "dain_ops", "models", "weights"):
        shutil.copytree(root / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(root / name, copy)
    return copy


@pytest.fixture
def without_compiler(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "DAIN_OPS_BACKEND"}
    missing = str(tmp_path / "no-compiler")
    return environment | {"CC": missing, "CXX": missing, "DAIN_OPS_CACHE": str(tmp_path / "empty-cache")}


def interpolate_with(site, environment, folder):
    """Runs the installed command on three small frames, and returns what it said."""
    (folder / "frames").mkdir()
    picture = np.random.default_rng(0).integers(0, 256, (32, 56, 3), np.uint8)
    for index in range(3):
        cv2.imwrite(str(folder / "frames" / f"{index}.png"), picture[:, 2 * index : 2 * index + 48])
    options = {"env": environment | {"PYTHONPATH": str(site)}, "cwd": folder, "capture_output": True, "text": True}
    where = "import dain.models, dain_ops; print(dain.models.__file__, dain_ops.__file__)"
    assert subprocess.run([sys.executable, "-c", where], **options).stdout.count(str(site)) == 2
    command = [site / "bin" / "dain", "interpolate", "frames", "--input-fps=24", "-o", "out.mkv", "--device=cpu"]
    result = subprocess.run(command, **options)
    assert result.returncode == 0, result.stderr
    assert sum(1 for _ in iter(cv2.VideoCapture(str(folder / "out.mkv")).grab, False)) == 6
    return result.stderr


def test_a_wheel_brings_its_kernels_and_weights(source, tmp_path, without_compiler):
    # By way of a source archive, so that a file missing from one fails too.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    (wheel,) = (source / "dist").glob("*-abi3-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"dain", "dain_ops"}
    assert {"dain/weights/fast.safetensors", "dain/weights/fine.safetensors"} <= set(names)
    assert {"dain/models/network/csrc/finish.h", "dain_ops/csrc/kernel.h"} <= set(names)
    assert sum(name.endswith(".so") for name in names) == len(list(source.glob("[dm]*/**/csrc")))
    subprocess.run([*PIP, "--target", tmp_path / "site", wheel], check=True)
    assert "warning" not in interpolate_with(tmp_path / "site", without_compiler, tmp_path)


def test_a_git_url_installs_without_a_compiler_and_warns_once(source, tmp_path, without_compiler):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run([*git, *step], check=True)
    subprocess.run([*PIP, "--target", tmp_path / "site", f"git+{source.as_uri()}"], check=True, env=without_compiler)
    messages = interpolate_with(tmp_path / "site", without_compiler, tmp_path)
    assert messages.count("warning") == 1 and "PyTorch reference" in messages and "CXX" in messages

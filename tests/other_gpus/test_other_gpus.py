"""GPUs that are not NVIDIA's, through a stand-in for a device of torch's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dain_ops.runtime.cache import cache_folder
from dain_ops.runtime.sources import LIBRARY_PREFIX

HERE = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.posix
def test_every_interface_runs_on_another_kind_of_device(tmp_path):
    pytest.importorskip("torch", "2.13")
    package = tmp_path / "stand_in-0.dist-info"  # torch loads it as it does a real device's package.
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: stand-in\nVersion: 0\n")
    (package / "entry_points.txt").write_text("[torch.backends]\nstand_in = stand_in_gpu:register\n")
    for library in cache_folder().glob(f"{LIBRARY_PREFIX}*"):
        (tmp_path / library.name).symlink_to(library)
    paths = os.pathsep.join(map(str, [tmp_path, HERE, *sys.path]))
    environment = {"PYTHONPATH": paths, "DAIN_OPS_CACHE": str(tmp_path), "DAIN_OPS_BACKEND": "auto"}
    environment |= {"CUDA_VISIBLE_DEVICES": "-1"}
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "inner", HERE / "on_stand_in.py"]
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr

import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
import torch

from dain import InputError
from tests.jobs.stories import assert_cancels_and_resumes, assert_same_video, film, varying
from tests.pipeline.doubles import DiesOnce
from tests.video.clips import interpolate, names_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address():
    """A real Ray instance on loopback. The jobs connect to it as they would to any cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray then binds to loopback alone, on Linux too.
        patch.setenv("PYTHONPATH", os.fspath(Path(__file__).parents[2]), prepend=os.pathsep)
        cluster_utils = pytest.importorskip("ray.cluster_utils")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)  # In case Ray was imported already.
        # Even with reporting off, that server asks cloud metadata addresses where it runs. Tasks do not need it.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        folder = tempfile.mkdtemp(prefix="ray")  # Short, for the sake of the socket files in it.
        patch.setenv("RAY_TMPDIR", folder)
        node = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 80 * 2**20, "include_dashboard": False}
        cluster = cluster_utils.Cluster(True, head_node_args={**node, "node_ip_address": "127.0.0.1"})
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        yield cluster.address
        torch.set_num_threads(threads)
        cluster.shutdown()
        shutil.rmtree(folder, ignore_errors=True)


def test_a_job_that_loses_a_worker_equals_an_unbroken_one(address, tmp_path):
    assert address.startswith("127.0.0.1:")
    source, options = film(tmp_path / "in.mp4"), {"lossless": True, "fps": 60, "dedup": True}
    model = DiesOnce(tmp_path / "died")
    result = interpolate(source, tmp_path / "out.mkv", ray=address, model=model, segment_seconds="0.5005", **options)
    assert int((tmp_path / "died").read_text()) != os.getpid()
    assert (result.segments, result.cuts, result.device) == (4, (1.001,), "cpu on Ray")
    assert_same_video(result.output, interpolate(source, tmp_path / "unbroken.mkv", **options).output)
    assert names_in(tmp_path) == ["died", "in.mp4", "out.mkv", "unbroken.mkv"]


def test_a_cancelled_job_keeps_its_segments(address, tmp_path):
    assert_cancels_and_resumes(tmp_path, ray=address)


def test_the_real_model_gives_the_same_frames_on_ray(address, tmp_path):
    source, options = varying(tmp_path / "in.mkv"), {"lossless": True, "dedup": True, "model": "fast", "device": "cpu"}
    result = interpolate(source, tmp_path / "out.mkv", ray=address, segment_seconds="0.5005", **options)
    assert_same_video(result.output, interpolate(source, tmp_path / "unbroken.mkv", **options).output)


def test_asking_for_gpus_that_the_cluster_lacks_does_not_hang(address, tmp_path):
    with pytest.raises(InputError, match="has no GPUs"):
        interpolate(film(tmp_path / "in.mp4"), tmp_path / "out.mp4", ray=address, device="cuda")


def test_a_cluster_that_is_not_there_is_named_at_once(address, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for wrong in (f"127.0.0.1:{unused.getsockname()[1]}", "nonsense"):
            with pytest.raises(InputError, match=f"cannot reach a Ray cluster at {wrong}"):
                interpolate(film(tmp_path / "in.mp4"), tmp_path / "out.mp4", ray=wrong)

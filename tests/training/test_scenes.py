import numpy as np
import pytest
import torch
from dain.models.layers import warp

from dain.training.batches import BatchMaker
from dain.training.data.discovery import find_clips
from dain.training.data.pool import FramePool, plan_shards
from dain.training.optimizer import orthogonalise
from dain.training.recipe import Recipe
from dain.training.scenes import compositing
from dain_ops.runtime import nvrtc


def make_batch(triplets, real_share, device="cpu", batch_size=12):
    pool = FramePool(plan_shards(find_clips([triplets], "train"), 10**8, 0), torch.device(device), 1)
    pool.prepare(0)
    torch.manual_seed(0)
    return BatchMaker(pool, Recipe("fast", 1, None, batch_size, 64, 1e-3, real_share))()


def test_known_velocities_explain_the_generated_frames(triplets):
    frames, t, velocities, _ = make_batch(triplets, 0)
    t = t.view(-1, 1, 1, 1)
    for source, target, time in [(1, 0, -t), (1, 2, 1 - t), (0, 2, 1), (2, 0, -1)]:
        followed = (warp(frames[:, target], time * velocities[:, source]) - frames[:, source]).abs().median()
        assert followed < 0.35 * (frames[:, target] - frames[:, source]).abs().median()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_kernel_draws_what_the_reference_draws(triplets, device, monkeypatch):
    monkeypatch.setenv("DAIN_OPS_BACKEND", "native")
    native = make_batch(triplets, 0, device)
    monkeypatch.setenv("DAIN_OPS_BACKEND", "reference")
    plain = make_batch(triplets, 0, device)
    # A value at a threshold may round either way.
    assert ((native.frames - plain.frames).abs() > 0.5 / 255).float().mean() < 0.01
    assert ((native.velocities - plain.velocities).abs() > 1e-3).float().mean() < 0.001


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_the_kernel_compiles_for_gpus(architecture):
    assert b"composite" in nvrtc.compile_source(compositing.KERNEL.source, architecture, ("SCALAR=float",))


@pytest.mark.parametrize(("real_share", "scenes"), [(0.25, 9), (1, 0)])
def test_batches_hold_8_bit_pictures(triplets, real_share, scenes):
    frames, t, velocities, _ = make_batch(triplets, real_share)
    assert frames.shape == (12, 3, 3, 64, 64) and len(velocities) == scenes
    assert torch.equal(frames, (frames.clamp(0, 1) * 255).round() / 255)
    assert (t[scenes:] == 0.5).all()


def test_real_crops_seek_out_motion(tmp_path, pan, write_video):
    frames = [np.pad(frame, ((0, 0), (0, 448), (0, 0))) for frame in pan(0, 6, 128, 96)]
    batch = make_batch(write_video(tmp_path / "mostly still.mkv", frames), 1, batch_size=64)
    moving = (batch.frames[:, 0] != batch.frames[:, 2]).flatten(1).any(1)
    assert moving.float().mean() > 0.7  # A quarter of all crops touch the moving part.


def test_orthogonalising_evens_out_singular_values_and_ignores_padding():
    torch.manual_seed(0)
    matrices = torch.randn(2, 16, 40) * torch.logspace(0, 1, 16)[:, None]
    result = orthogonalise(matrices)
    assert ((torch.linalg.svdvals(result) - 1).abs() < 0.35).all()
    padded = orthogonalise(torch.nn.functional.pad(matrices, (0, 24)))
    torch.testing.assert_close(padded[..., :40], result, atol=1e-4, rtol=0)

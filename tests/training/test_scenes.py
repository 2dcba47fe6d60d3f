import cv2
import numpy as np
import pytest
import torch

from dain.models.layers import warp
from dain.training.batches import BatchMaker
from dain.training.chance import Chance
from dain.training.data.discovery import find_clips, find_pictures
from dain.training.data.flat_pictures import Stills
from dain.training.data.pool import FramePool, plan_shards
from dain.training.optimizer import orthogonalise
from dain.training.recipe import Recipe
from dain.training.scenes import compositing
from dain.training.scenes.camera import Camera
from dain.training.scenes.captions import Captioner
from dain.training.scenes.maker import SceneMaker
from dain.training.scenes.movement import FREE, LIMBS, Mover
from dain_ops.runtime.rtc.builds import compile_source


def make_batch(triplets, real_share, device="cpu", batch_size=12):
    pool = FramePool(plan_shards(find_clips([triplets], "train"), 10**8, 0), torch.device(device), 1)
    pool.prepare(0)
    torch.manual_seed(0)
    return BatchMaker(pool, Recipe("fast", 1, None, batch_size, 64, 1e-3, real_share), accelerates=True)()


def test_known_velocities_explain_the_generated_frames(triplets):
    batch = make_batch(triplets, 0)
    t, frames = batch.t.view(-1, 1, 1, 1), batch.frames
    to_first, to_last = -t * batch.velocities[:, :2], (1 - t) * batch.velocities[:, 2:]
    for source, target, flow in [(1, 0, to_first), (1, 2, to_last), (0, 2, batch.flows[0]), (2, 0, batch.flows[1])]:
        followed = (warp(frames[:, target], flow) - frames[:, source]).abs().median()
        assert followed < 0.35 * (frames[:, target] - frames[:, source]).abs().median()


def test_limbs_stay_on_their_joints_while_they_swing():
    torch.manual_seed(0)
    movement, lengths = Mover(Chance(torch.device("cpu")), 256, accelerates=True)(200), 20 + 30 * torch.rand(200, 5, 1)
    movement = movement._replace(strain=0 * movement.strain)
    centres = movement.poses(torch.full((200,), 0.5), torch.tensor([-0.5, 0, 0.5]).expand(200, 3), lengths).centre
    bones = centres[:, :, FREE + LIMBS :] - centres[:, :, FREE : FREE + LIMBS]
    torch.testing.assert_close(bones.norm(dim=3), lengths[:, None, 1:, 0].expand(-1, 3, -1))
    assert (bones[:, 2] - bones[:, 0]).norm(dim=2).max() > 20


def test_the_given_curvature_is_the_backgrounds_bend():
    torch.manual_seed(0)
    movement, t = Mover(Chance(torch.device("cpu")), 256, accelerates=True)(50), torch.rand(50, 1)
    first, middle, last = (
        movement.poses(t[:, 0], torch.cat([-t, 0 * t, 1 - t], 1), torch.ones(50, 5, 1)).centre[:, :, 0].unbind(1)
    )
    assert movement.curvature.abs().max() > 1
    torch.testing.assert_close(middle - first.lerp(last, t), -t * (1 - t) * movement.curvature[:, 0], atol=1e-3, rtol=0)


def test_a_caption_that_changes_shows_the_nearer_text():
    torch.manual_seed(0)
    t = torch.tensor([0.2, 0.5, 0.8]).repeat(40)
    _, opacity, velocity = Captioner(Chance(t.device), 32, 64, 0)(
        torch.rand(120, 3, 3, 64, 64), t, torch.rand(1, 3, 64, 64)
    )
    is_still = (velocity == 0).flatten(1).all(1)
    nearer = opacity[torch.arange(120), 2 * (t > 0.5).long()]
    assert torch.equal(opacity[is_still, 1], nearer[is_still]) and not is_still.all()
    assert (opacity[is_still, 0] != opacity[is_still, 2]).flatten(1).any(1).sum() > 5


def test_the_middle_frame_has_as_much_grain_as_the_inputs():
    torch.manual_seed(0)
    flows, t = torch.tensor([-1.5, 0.5, 1.5, -0.5]).view(1, 4, 1, 1).expand(8, 4, 64, 64), torch.rand(8)
    strengths = Camera(Chance(t.device), 64).add_grain(torch.zeros(8, 3, 3, 64, 64), flows, t).std((2, 3, 4))
    assert ((strengths[:, 1] / strengths[:, 0] - 1).abs() < 0.12).all()


def test_still_pictures_become_textures(triplets, tmp_path):
    (tmp_path / "stills" / "deep").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "stills" / "deep" / "Flat.PNG"), np.full((5, 3000, 3), (0, 200, 0), np.uint8))
    stills = Stills(find_pictures([tmp_path / "stills"]), torch.device("cpu"))
    textures = SceneMaker([stills], torch.zeros(8, 1, 2, 40, 40), 32, accelerates=False, seed=0).textures(4, 40)
    assert (textures[:, 1] > 0.4).all() and (textures[:, ::2] == 0).all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_kernel_draws_what_the_reference_draws(triplets, device, monkeypatch):
    monkeypatch.setenv("DAIN_OPS_BACKEND", "native")
    native = make_batch(triplets, 0, device)
    monkeypatch.setenv("DAIN_OPS_BACKEND", "reference")
    plain = make_batch(triplets, 0, device)
    # A value at a threshold may round either way.
    assert ((native.frames - plain.frames).abs() > 0.5 / 255).float().mean() < 0.01
    assert ((native.velocities - plain.velocities).abs() > 1e-2).float().mean() < 0.001


def test_the_kernel_compiles_for_gpus(architecture):
    assert b"composite" in compile_source(compositing.KERNEL.source, architecture, ("SCALAR=float",))


@pytest.mark.parametrize(("real_share", "scenes"), [(0.25, 9), (1, 0)])
def test_batches_hold_8_bit_pictures(triplets, real_share, scenes):
    frames, t, _, _, velocities, *_ = make_batch(triplets, real_share)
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

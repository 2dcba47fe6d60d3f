import numpy as np
import pytest
import torch

import dain
from dain.pipeline.colour.exposure import Exposure
from tests.pipeline.doubles import CrossFade, psnr
from tests.retiming.pans import made_from, view


def light(picture):
    value = picture / 255
    return np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)


def exposed(pictures):
    mean = np.mean([light(picture) for picture in pictures], axis=0)
    return 255 * np.where(mean <= 0.0031308, 12.92 * mean, 1.055 * mean ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize(
    ("timing", "frames_apart"), [({"fps": 24}, 2.5), ({"slow": 0.25}, 4), ({"factor": 2}, 0.5)], ids=str
)
def test_the_blur_is_that_of_a_true_exposure(timing, frames_apart):
    made = made_from([view(8 * index) for index in range(16)], input_fps=60, shutter=180, **timing)
    for index in (1, 2, 3):
        moments = (index + (np.arange(32) - 15.5) / 64) * frames_apart
        truth = exposed([view(8 * moment) for moment in moments])
        assert psnr(made[index], truth) > 48 > psnr(view(8 * index * frames_apart), truth)


def test_it_is_light_that_adds_up():
    frames = [np.full((16, 16), level, np.uint8) for level in (0, 0, 255, 255, 255)]
    middle = made_from(frames, factor=2, shutter=360, cuts=False, model=CrossFade())[3]
    assert abs(middle.mean() - exposed(np.linspace(64, 191, 100))) < 1 < middle.mean() - 127.5


def test_faster_motion_gets_more_moments_and_a_still_picture_none():
    def renders(speed):
        frames = [np.kron(view(speed * index), np.ones((4, 4, 1), np.uint8)) for index in range(3)]
        made = made_from(frames, factor=1, shutter=360, model=(model := CrossFade()))
        return model.calls["render"], np.array_equal(made[1], frames[1])

    assert renders(0) == (0, True)
    assert renders(8)[0] > 2 * renders(1)[0]


def test_blur_never_crosses_a_cut():
    shots = [[view(3 * index, seed) for index in range(5)] for seed in (0, 1)]
    options = {"factor": 1, "shutter": 360}
    apart = [frame for shot in shots for frame in made_from(shot, **options)]
    assert np.array_equal(made_from(shots[0] + shots[1], **options), apart)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("transfer", "half_light"), [(1, 0.7354), (8, 0.5), (16, 0.9265), (18, 0.8716)])
def test_each_transfer_has_its_own_light_and_keeps_what_does_not_change(transfer, half_light, device):
    exposure, steady = Exposure(transfer), torch.linspace(-0.1, 1.1, 50, device=device)
    for level in (0, 1):
        exposure.add(torch.cat([steady, steady.new_tensor([level])]).expand(1, 3, 1, 51), 0.5)
    made = exposure.picture()[0, 0, 0]
    torch.testing.assert_close(made[:50], steady, atol=2e-4, rtol=0)
    assert made[50].item() == pytest.approx(half_light, abs=1e-3)


def test_what_is_transparent_adds_no_colour():
    exposure = Exposure(1)
    for pixel in ([1.0, 0, 0, 1], [0.0, 1, 0, 0]):
        exposure.add(torch.tensor(pixel).view(1, 4, 1, 1), 0.5)
    assert exposure.picture().flatten().tolist() == pytest.approx([1, 0, 0, 0.5], abs=1e-5)


def test_an_exposure_too_long_for_memory_is_refused():
    with pytest.raises(dain.InputError, match="would blur 250 frames into one, and the limit is 64"):
        made_from([view(0)] * 2, slow=0.002, shutter=180)

"""The tone curves that even out a flash."""

import pytest
import torch

import dain
from dain.models.network.common.frames import FrameRing
from dain.models.network.light.fused import FusedLight
from dain.models.network.light.plain import find_tone_curves, gains_at, in_even_light

SHIFT = 4  # cells


@pytest.fixture
def pan(picture):
    """Two frames, and the flows between them."""
    wide, flows = picture(96, 160 + 8 * SHIFT), torch.zeros(2, 2, 12, 20)
    flows[0, 0], flows[1, 0] = -SHIFT, SHIFT
    return wide[..., :160].clone(), wide[..., 8 * SHIFT :].clone(), flows


def fused_curves(first, second, flows, device):
    ring = FrameRing(first.shape, device, torch.float32, slots=2, shrink=1, packs=False)
    light = FusedLight(ring)
    for slot, frame in enumerate((first, second)):
        ring.load(frame.to(device), slot)
    light.find(1, flows.permute(0, 2, 3, 1).contiguous().to(device))
    return (light.curves[:-1] * light.curves[-1]).view(1, 2, 3, -1).cpu()


@pytest.fixture(params=["plain", "fused"])
def find(request, device):
    if request.param == "fused":
        return lambda *pair: fused_curves(*pair, device)
    return lambda *pair: find_tone_curves(*(each.to(device) for each in pair)).cpu()


@pytest.mark.parametrize("t", [0.25, 0.5])
@pytest.mark.parametrize("relight", [lambda x: x / 5, lambda x: x.sqrt(), lambda x: x * 0.8 + 0.2])
def test_both_frames_come_to_the_light_between_theirs(find, pan, relight, t):
    first, second, flows = pan
    curves = find(first, relight(second), flows)
    for picture in in_even_light(torch.cat([first, relight(first)]), gains_at(curves, torch.tensor(t), 3)):
        assert (picture - torch.lerp(first, relight(first), t)).abs().mean() < 0.005


def test_a_pan_from_dark_to_bright_is_no_change_of_light(find, pan):
    first, second, flows = pan
    first[..., : 8 * SHIFT], second[..., -8 * SHIFT :] = 0, 1
    assert not find(first, second, flows).any()


def test_a_lamp_that_lights_one_corner_changes_no_other(find, pan):
    first, second, flows = pan
    second[..., :40, :50] = 1
    assert not find(first, second, flows).any()


def test_a_blank_frame_has_no_levels_to_match(find, pan):
    first, second, flows = pan
    assert not find(first, 0 * second, flows).any()


def test_what_is_transparent_does_not_count(find, pan):
    first, second, flows = pan
    clear = torch.zeros_like(first[:, :1])
    assert not find(torch.cat([first, clear], 1), torch.cat([second / 2, clear], 1), flows).any()
    assert find(torch.cat([first, clear + 1], 1), torch.cat([second / 2, clear + 1], 1), flows).any()


@pytest.mark.parametrize("scale", [1, 0.5])
def test_the_kernels_render_a_flash_as_the_plain_form_does(picture, plain_twin, device, scale):
    wide, results = picture(180, 280), []
    for model in (plain_twin(dain.load_model("fast")), dain.load_model("fast", device)):
        stream = model.stream(scale=scale, precision="float32")
        for frame in (wide[..., :272] / 3, (1.2 * wide[..., 8:] + 0.1).clamp(max=1)):
            stream.push(frame.to(next(model.parameters()).device))
        results.append(stream.render(0.3).cpu())
    assert (results[0] - results[1]).abs().mean() < (2e-5 if device.type == "cpu" else 1e-3)

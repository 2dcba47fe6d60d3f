"""The dominant shifts between two frames."""

import pytest
import torch

from dain.models.graphs import Replayer
from dain.models.network.common.frames import FrameRing
from dain.models.network.dominant.plain import dominant_shifts, transform_size
from dain.models.network.motion.fused import FusedMotion


@pytest.fixture(params=["plain", "fused"])
def shifts_of(request, restless_network, device, cell_type):
    """In pixels, with each peak's height."""
    stage = restless_network.to(device).motion

    def find(*frames):
        frames = [frame.to(device).contiguous() for frame in frames]
        if request.param == "plain":
            greys = [[level.mean(1, keepdim=True) for level in stage.encode(frame).thumbnails] for frame in frames]
            return dominant_shifts(*greys)[0].cpu() * torch.tensor([8, 8, 1])
        ring = FrameRing(frames[0].shape, device, cell_type, slots=2, shrink=1, packs=False)
        fused = FusedMotion(stage, ring, Replayer(device), ring.like.dtype)
        for slot, frame in enumerate(frames):
            ring.load(frame, slot)
            fused.encode(slot)
        return fused._shifts.find(1).cpu() * torch.tensor([8, 8, 1])

    return find


@pytest.mark.parametrize(
    ("height", "width", "right", "down"), [(150, 210, 51, 0), (150, 210, -7, 33), (600, 1000, 250, -9)]
)
def test_a_pan_is_found_whatever_the_light(shifts_of, picture, height, width, right, down):
    wide = picture(height + 80, width + 2 * abs(right))
    first, second = (wide[..., 40 - k * down :, abs(right) - k * right :][..., :height, :width] for k in (0, 1))
    (x, y, peak), (_, _, runner_up) = shifts_of(first, second / 3).tolist()
    assert abs(x - right) < 0.6 and abs(y - down) < 0.6 and peak > 3 * runner_up


def test_stairs_move_with_the_picture_beside_them(shifts_of, picture):
    tall = picture(214, 240)
    tall[..., 50:190] = (torch.arange(214) % 18 / 18)[:, None]
    assert shifts_of(tall[..., :200, :], tall[..., 14:, :])[0, :2].tolist() == pytest.approx([0, -14], abs=0.3)


def test_two_motions_are_both_found(shifts_of, picture):
    wide = picture(160, 256)
    first, second = wide[..., :240], wide[..., 16:].clone()
    second[..., 80:, :] = first[..., 72:152, :]
    found = sorted(shifts_of(first, second)[:, :2].round().tolist())
    assert found == [[-16, 0], [0, 8]]


def test_a_blank_pair_has_no_shift(shifts_of):
    assert not shifts_of(*torch.full((2, 1, 3, 40, 56), 0.3)).any()


def test_transforms_take_the_next_quick_size():
    assert [transform_size(side) for side in (1, 4, 7, 270, 272, 481)] == [1, 4, 8, 270, 288, 486]


@pytest.mark.parametrize(("gate", "scale"), [(1, 1), (2, 1), (3, 1), (4, 0.5)])
def test_the_kernels_follow_each_gate_as_the_plain_form_does(
    restless_network, plain_twin, picture, device, gate, scale
):
    """Gates 1 and 2 give a cell a shift as its flow. Gates 3 and 4 give it to an overlay."""
    wide = picture(128, 208)
    first, second = wide[..., :192], wide[..., 16:].clone()
    second[..., 64:, :] = first[..., 57:121, :]

    def render(model):
        stream = model.stream(scale=scale, precision="float32")
        for frame in (first, second):
            stream.push(frame.to(next(model.parameters()).device))
        return stream.render(0.3).cpu()

    biases = restless_network.motion.search.gate.head.bias
    biases[:5] = -9
    shut = render(plain_twin(restless_network))
    biases[gate] = 9
    expected = render(plain_twin(restless_network))
    assert (render(restless_network.to(device)) - expected).abs().mean() < 0.02 * (shut - expected).abs().mean()

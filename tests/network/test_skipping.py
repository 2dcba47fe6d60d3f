"""The tiles that the last two blocks leave out."""

import pytest
import torch

import dain
from dain.models.network.layout import REGION_TILE
from dain.models.network.rendering.skipping import find_hard_tiles


def psnr(a, b):
    return -10 * float((a.cpu() - b.cpu()).square().mean().clamp(min=1e-20).log10())


def hard_tiles(early, late, velocity=0.0):
    """The rows and columns of the synthesis block's hard tiles, which are 28 pixels wide."""
    paths = torch.zeros(1, 5, early.shape[2] // 4, early.shape[3] // 4)
    paths[:, 0:4:2] = velocity
    hard = find_hard_tiles(torch.cat([early, late]), paths, torch.full((1, 1, 1, 1), 0.5))
    assert (torch.nn.functional.max_pool2d(hard.half, 2) <= hard.quarter).all()
    return hard.half[0, 0, ::REGION_TILE, ::REGION_TILE].nonzero().tolist()


def test_the_same_noise_is_hard_on_flat_ground_and_easy_on_detail():
    torch.manual_seed(0)
    picture = torch.zeros(1, 3, 24, 56)
    picture[..., 28:] = 0.3 * torch.rand(24, 28)
    assert hard_tiles(picture, picture) == []
    assert hard_tiles(picture, picture + 0.01 * torch.randn(24, 56)) == [[0, 0]]


@pytest.mark.parametrize(("velocity", "columns"), [(0, [2]), (112, [0, 2, 4])])
def test_one_pixel_that_clashes_makes_its_tile_hard_and_those_that_it_came_from(velocity, columns):
    early = 0.3 * torch.rand(1, 3, 56, 168)
    late = early.clone()
    late[0, 1, 40, 70] += 0.2
    assert hard_tiles(early, late, velocity) == [[1, column] for column in columns]


def crossed_pan(picture, height, width):
    """A slow pan, which is easy, and a patch that moves across it."""
    frames = [picture(height, width + 8)[..., 2 * i : 2 * i + width].clone() for i in range(4)]
    for i, frame in enumerate(frames):
        frame[..., 40 + 5 * i : 70 + 5 * i, 60:100] = picture(30, 40).flip(1)
    return frames


def middle(stream, frames):
    for frame in frames:
        stream.push(frame)
    return stream.render_curved(0.4, 1.0, 1.0).clone()


@pytest.fixture
def model():
    model = dain.load_model("fast", "cpu")
    model.rendering.skipping = True
    return model


@pytest.mark.parametrize("scale", [1, 0.5])
def test_the_kernels_skip_as_the_plain_form_does(model, plain_twin, picture, device, scale):
    frames = crossed_pan(picture, *((150, 270) if scale == 1 else (260, 460)))
    expected = middle(plain_twin(model).stream(scale=scale, curves=True), frames)
    frames = [frame.to(device) for frame in frames]
    for precision in {"float32", "float32" if device.type == "cpu" else model.to(device).precisions[0]}:
        stream = model.stream(scale=scale, curves=True, precision=precision)
        result = middle(stream, frames)
        assert 0.1 < stream._renderer._quarter.region.tiles.float().mean() < 0.9
        assert psnr(result, expected) > (80 if device.type == "cpu" else 50)
        # What other frames left in the easy tiles must not show.
        middle(stream, [torch.rand_like(frame) for frame in frames])
        assert torch.equal(middle(stream, frames), result)


def test_skipping_changes_little(model, picture):
    frames = crossed_pan(picture, 150, 270)
    skipped = middle(model.stream(curves=True), frames)
    model.rendering.skipping = False
    assert 45 < psnr(skipped, middle(model.stream(curves=True), frames)) < 80

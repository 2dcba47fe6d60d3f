"""What the losses on specks, on edges and on pixels that stay put charge for."""

from types import SimpleNamespace

import torch

from dain.training.losses.flow import edge_loss
from dain.training.losses.overlays import overlay_loss
from dain.training.losses.specks import speck_loss

SIZE = 64


def test_a_lone_speck_costs_more_than_one_amid_other_errors():
    def cost(errors):
        with_speck = errors.clone()
        with_speck[..., :3, :3] = 0.7
        return speck_loss(with_speck) - speck_loss(errors)

    faint, messy = torch.full((2, 1, 1, SIZE, SIZE), 0.05)
    messy[..., 32:, :] = 0.3
    assert speck_loss(faint) == 0
    assert cost(faint) > 20 * cost(messy) > 0


def test_only_the_strips_that_one_frame_shows_count_as_edges():
    errors, velocities = torch.zeros(1, 1, SIZE, SIZE, requires_grad=True), torch.zeros(1, 4, SIZE, SIZE)
    velocities[:, ::2] = 16
    edge_loss(errors, velocities, torch.tensor([0.25])).backward()
    assert errors.grad[0, 0, 0].nonzero().flatten().tolist() == [*range(4), *range(SIZE - 12, SIZE)]


def test_a_pixel_is_pushed_off_staying_only_where_staying_is_wrong_and_no_overlay_is_near():
    frames, overlays = torch.zeros(1, 3, 3, SIZE, SIZE), torch.zeros(1, 3, SIZE, SIZE)
    frames[:, ::2, :, :, 10:12] = 1  # Both inputs show a slat where the truth has none.
    overlays[..., 60:, 14:16] = 1
    still, nothing = torch.zeros(1, 2, 1, 1), torch.zeros(1, 1, SIZE, SIZE)
    batch = SimpleNamespace(
        frames=frames, t=torch.tensor([0.5]), overlays=overlays, overlay_velocity=still, lettered=nothing
    )
    staying = torch.full((1, 4, SIZE // 2, SIZE // 2), 9.0, requires_grad=True)
    overlay_loss(batch, SimpleNamespace(overlay_velocity=None), staying, nothing).backward()
    expected = torch.zeros(SIZE // 2, SIZE // 2, dtype=torch.bool)
    expected[:24, 5] = True
    assert torch.equal(staying.grad[0].sum(0) > 0, expected)

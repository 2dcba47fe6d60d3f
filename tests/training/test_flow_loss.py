"""What the loss on known flow charges for."""

import pytest
import torch

from dain.training.losses.flow import flow_loss

SIZE, CELL = 128, 8
SQUARE, FAR_CORNER = (..., slice(56, 72), slice(56, 72)), (..., slice(8, 24), slice(8, 24))


def loss_when_wrong(place, pixels, guidance=0.15):
    """A square moves 32 px over still ground. The estimate is exact, but for `pixels` too few across in `place`."""
    velocities = torch.zeros(1, 3, 2, SIZE, SIZE)
    velocities[:, :, 0][SQUARE] = 32
    flow = torch.cat([velocities[:, 0], -velocities[:, 2]])
    flow[0, 0][place] -= pixels
    truth = torch.stack([velocities[:, 0], -velocities[:, 2]])
    return float(flow_loss([flow[..., 4::CELL, 4::CELL] / CELL], truth, torch.tensor(guidance)))


def cost(place, pixels, guidance=0.15):
    return loss_when_wrong(place, pixels, guidance) - loss_when_wrong(place, 0, guidance)


def test_losing_an_object_costs_more_than_the_same_error_on_the_ground():
    assert cost(SQUARE, 32) > 5 * cost(FAR_CORNER, 32) > 0


def test_a_small_error_costs_the_same_anywhere():
    assert cost(SQUARE, 2) == pytest.approx(cost(FAR_CORNER, 2), rel=1e-2)


def test_early_guidance_does_not_raise_the_charge_for_a_lost_object():
    early, late = (cost(SQUARE, 32, guidance) - cost(FAR_CORNER, 32, guidance) for guidance in (1, 0.15))
    assert early == pytest.approx(late, rel=1e-2)


def test_no_guidance_turns_the_loss_off():
    assert loss_when_wrong(SQUARE, 32, guidance=0) == 0

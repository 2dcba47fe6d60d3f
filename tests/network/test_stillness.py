"""The rule that copies still pixels, given true flows, so that no weights take part."""

import pytest
import torch

from dain.models.network.stillness.plain import alikeness, certainly_still, find_frozen

ROWS = slice(20, 30)


def frame_with_square(left):
    frame = torch.full((1, 3, 48, 96), 0.2)
    frame[..., ROWS, left : left + 10] = 0.9
    return frame


def flows_along_x(speed):
    flow = torch.zeros(1, 2, 48, 96)
    flow[:, 0] = speed / 2
    return torch.cat([-flow, flow])


@pytest.fixture
def frozen():
    """A square moves from column 20 to column 60, so it is at column 40 halfway."""
    return find_frozen(frame_with_square(20), frame_with_square(60))


def test_exactly_the_unchanged_ground_is_frozen(frozen):
    assert torch.equal(frozen, (frame_with_square(20) == frame_with_square(60))[:, :1])


def test_ground_that_an_object_crosses_is_not_copied(frozen):
    expected = frozen.clone()
    expected[..., ROWS, 40:50] = False
    # Something may also cross the ground at the edges, from where it would be out of view in the other frame.
    expected[..., ROWS, :10] = expected[..., ROWS, 80:90] = False
    assert frozen[..., ROWS, 40:50].all()
    assert torch.equal(certainly_still(frozen, flows_along_x(40)), expected)


@pytest.mark.parametrize("speed", [0, 8, 1e9, float("nan")])
def test_a_wrong_flow_does_not_disturb_still_ground(frozen, speed):
    assert torch.equal(certainly_still(frozen, flows_along_x(speed)), frozen)


def test_a_lone_equal_pixel_is_not_frozen():
    first, last = torch.zeros(1, 3, 16, 16), torch.ones(1, 3, 16, 16)
    last[..., 8, 8] = 0
    assert alikeness(first, last)[..., 8, 8] == 1
    assert not find_frozen(first, last).any()

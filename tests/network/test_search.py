"""The wide search: its kernel against its reference, and its fused stage against the plain one."""

import pytest
import torch
from torch.nn import functional as F

from dain.models.graphs import Replayer
from dain.models.network import handover
from dain.models.network.common.frames import FrameRing
from dain.models.network.layout import KEY_UNIT, KEYS, SEARCH_REACH
from dain.models.network.motion.fused import FusedMotion
from dain.models.network.search.plain import best_matches, best_matches_reference


def random_levels(*shape):
    return (KEY_UNIT * F.normalize(torch.randn(shape[0], KEYS, *shape[1:]), dim=1)).round()


@pytest.mark.parametrize("search", [best_matches, best_matches_reference])
def test_a_match_is_found_as_far_as_the_reach_from_the_flow_and_no_further(search):
    torch.manual_seed(0)
    levels, flow = random_levels(2, 3, 40), torch.zeros(2, 2, 3, 40)
    flow[:, 0] = 3
    levels[1, :, 2, 3 + SEARCH_REACH] = levels[0, :, 0, 0]
    levels[1, :, 1, 5 + SEARCH_REACH] = levels[0, :, 1, 1]
    levels[1, :, 0, 12] = levels[0, :, 0, 9]
    matches = search(levels, flow)[0]
    assert matches[:2, 0, 0].tolist() == [3 + SEARCH_REACH, 2] and matches[2, 0, 0] > 0.9
    assert matches[0, 1, 1] <= 3 + SEARCH_REACH
    assert matches[:, 0, 9].tolist() == pytest.approx([3, 0, 0, 1], abs=0.02)  # It fits, so it is not searched.


@pytest.mark.parametrize("shape", [(4, 9, 31), (2, 1, 1), (2, 30, 2)])
def test_the_kernel_finds_what_the_reference_finds(device, shape):
    torch.manual_seed(0)
    levels, flow = random_levels(*shape), 9 * torch.randn(shape[0], 2, *shape[1:])
    found, expected = best_matches(levels.to(device), flow.to(device)).cpu(), best_matches_reference(levels, flow)
    assert torch.equal(found[:, :2], expected[:, :2])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -1e30])
def test_wild_flows_find_matches_within_the_frame(device, value):
    matches = best_matches(random_levels(2, 5, 7).to(device), torch.full((2, 2, 5, 7), value, device=device))
    assert matches[:, 0].abs().max() < 7 and matches[:, 1].abs().max() < 5


@pytest.mark.parametrize("swaps", [False, True])
def test_the_fused_gate_sees_and_does_what_the_plain_one_does(restless_network, picture, device, cell_type, swaps):
    """Keys are rounded, so in float16 a few cells find another match."""
    stage, wide, seen = restless_network.to(device).motion, picture(96, 200).to(device), []
    stage.search.gate.head.bias[:5] = -9
    frames = wide[..., :160].contiguous(), wide[..., 40:].contiguous()
    ring = FrameRing(frames[0].shape, device, cell_type, slots=2, shrink=1, packs=False)
    fused = FusedMotion(stage, ring, Replayer(device), ring.like.dtype)
    for slot, frame in enumerate(frames):
        ring.load(frame, slot)
        fused.encode(slot)
    if swaps:
        stage.search.gate.head.bias[0] = 9
        fused._blocks.search[1]._bias[0] = 9
    fused.estimate(1)
    stage.search.gate.register_forward_pre_hook(lambda _, parts: seen.append(torch.cat(parts, 1).movedim(1, 3)))
    plain = stage.estimate(*(handover.encoded_frame(fused, slot) for slot in (0, 1)))
    cells = fused.levels[0].search._gate_input.values
    cells = cells.movedim(0, 3).flatten(3) if cells.ndim == 5 else cells
    errors = (cells[..., : seen[-1].shape[3]] - seen[-1]).abs().amax(3)
    assert (errors < 0.1).float().mean() > 0.8
    assert ((handover.finest_state(fused, 1) - plain.states[0]).abs().amax(1) < 0.2).float().mean() > 0.7
    assert (plain.choices[0].gate > 0).all() == swaps

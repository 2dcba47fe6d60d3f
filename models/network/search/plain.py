"""A wide search for small fast objects, which coarse levels cannot see and the finest level cannot reach."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models.layers import Block, axes_of, landing, length, opposite, outside, slopes, warp
from dain.models.network.dominant.plain import shift_flows, shift_inputs, shift_priors
from dain.models.network.kernels import may_launch
from dain.models.network.layout import (
    CELL,
    FEATURES,
    FIT_INPUTS,
    GATE_THRESHOLD,
    GOOD_FIT,
    KEY_UNIT,
    KEYS,
    SHIFT_INPUTS,
    SLOWEST_ROLL,
    STATE_CHANNELS,
    VECTOR,
)
from dain.models.network.search.misfits import new_misfits, search_misfits
from dain.models.network.search.reference import search_around


class Choice(NamedTuple):
    """The flows that each cell has to choose from, in cells. The batch holds both directions."""

    inherited: Tensor
    found: Tensor
    gate: Tensor  # positive where the found one is taken
    shifts: Tensor  # (2B,K,2,1,1): the frame's dominant shifts, if the network has them
    shift_gates: Tensor  # (2B,K,h,w). A shift is taken where its gate is positive, and the largest of all.
    roll_gates: Tensor  # (2B,K,h,w): positive where an overlay, such as credits, moves by that shift

    def local_flow(self) -> Tensor:
        # Never a mix: halfway between an object's motion and its background's there is nothing.
        return torch.where(self.gate > 0, self.found, self.inherited)

    def flow(self) -> Tensor:
        return _best_shift(self.shifts, self.shift_gates - self.gate.relu(), self.local_flow())

    def with_leaving_shifts(self, flow: Tensor, corrected: Tensor) -> Tensor:
        """Undoes `flow`'s correction where a cell took a shift out of the frame, with nothing to compare it to."""
        if not self.shifts.shape[1]:
            return corrected
        is_shift = (flow[:, None] - self.shifts).abs().amax(2).amin(1, keepdim=True) == 0
        return torch.where(is_shift & (outside(flow) >= 1), flow, corrected)

    def overlay_velocity(self) -> Tensor | None:
        """(B,2,h,w), in pixels: how an overlay on each cell moves. It is 0 unless one rolls."""
        if not self.shifts.shape[1]:
            return None
        gates = F.max_pool2d(torch.maximum(*self.roll_gates.detach().chunk(2)), 3, 1, 1)
        shifts = CELL * self.shifts.chunk(2)[0]
        return _best_shift(
            shifts * (shifts.abs().amax(2, keepdim=True) > SLOWEST_ROLL),
            gates,
            torch.zeros_like(self.found.chunk(2)[0]),
        )


def _best_shift(shifts: Tensor, gates: Tensor, otherwise: Tensor) -> Tensor:
    flow, best = otherwise, torch.zeros_like(otherwise[:, :1])
    for shift, gate in zip(shifts.unbind(1), gates[:, :, None].unbind(1), strict=True):
        flow, best = torch.where(gate > best, shift, flow), torch.maximum(gate, best)
    return flow


class WideSearch(nn.Module):
    def __init__(self, width: int, pairs: int, dominant: bool) -> None:
        super().__init__()
        self.key = Block(FEATURES, 2 * width, 1, KEYS, head_gain=1)
        # Only the first few outputs are used. A whole vector of them keeps the head on the fast convolutions.
        self.gate = Block(KEYS + STATE_CHANNELS - 2 + FIT_INPUTS + dominant * SHIFT_INPUTS, width, pairs, VECTOR)

    def keys(self, features: Tensor) -> Tensor:
        """Unit vectors, (B,KEYS,h,w), to compare cells by."""
        return F.normalize(self.key(features).float(), dim=1, eps=1e-6)

    def forward(
        self, keys: Tensor, grey: Tensor, state: Tensor, shifts: Tensor, level: int, dtype: torch.dtype = torch.float32
    ) -> Choice:
        """`keys`, `grey` and `state` hold the first frame's batch and then the second's. `shifts` may be (B,0,3).

        `dtype` is that of the convolutions.
        """
        with torch.no_grad():
            flow, levels = state[:, :2], (KEY_UNIT * keys).round()
            found, probability, fit = best_matches(levels, flow, dtype).split([2, 1, 1], 1)
            found_fit = _fit(levels, found)
            trips = [length(each + warp(opposite(each), each)).log1p() for each in (found, flow)]
            # A match that the other frame has already explained well is probably a lookalike.
            taken = warp(opposite(fit), found)
            fits = torch.cat([found_fit, fit, 2 * (found_fit - fit), taken, probability], 1)
            jumps = torch.cat([length(found - flow), slopes(found).abs()], 1).log1p()
            inputs = [levels * (4 / KEY_UNIT), state[:, 2:].detach(), fits, *trips, jumps, outside(flow)]
            if count := int(shifts.shape[1]):
                inputs += shift_inputs(grey, flow, shifts, level)
        gates = 4 * (self.gate(*inputs)[:, : 1 + 2 * count].float() - GATE_THRESHOLD)
        gate, shift_gates, roll_gates = gates.split([1, count, count], 1)
        return Choice(flow, found, gate, shift_flows(shifts, level), shift_gates + 4 * shift_priors(shifts), roll_gates)


def best_matches(levels: Tensor, flow: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Each cell's best match around where its flow lands, from keys rounded to whole levels of 1 / KEY_UNIT.

    Returns (B,4,h,w): the flow to that match, its probability, and how well the given flow fits. A cell whose flow
    fits well is not searched, and gets the nearest whole flow with probability 0.
    """
    if not may_launch(flow):
        return best_matches_reference(levels, flow, dtype)
    batch, _, rows, columns = flow.shape
    first, second = levels.to(torch.int8).unflatten(1, (-1, 16)).permute(0, 1, 3, 4, 2).contiguous().chunk(2)
    flows = flow.permute(0, 2, 3, 1).float().contiguous()
    matches = flows.new_empty(batch, rows, columns, 4)
    search_misfits(matches, (first, second), flows, matches, new_misfits(matches))
    return matches.permute(0, 3, 1, 2)


def best_matches_reference(levels: Tensor, flow: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Beside float16 convolutions, the scores are float16 too. bfloat16 would be too coarse."""
    axes, fit = axes_of(flow), _fit(levels, flow)
    centres = (landing(flow.nan_to_num()) + 0.5).floor().clamp(min=0).minimum(axes.last)
    keys = levels.half() if dtype == torch.float16 else levels
    best, probability = search_around(keys, opposite(keys), centres)
    fits_well = fit > GOOD_FIT
    found = torch.where(fits_well, centres, best) - axes.columns - axes.rows
    return torch.cat([found, torch.where(fits_well, 0, probability), fit], 1)


def _fit(levels: Tensor, flow: Tensor) -> Tensor:
    """The cosine between each cell's key and the one that its flow lands on."""
    return (levels * warp(opposite(levels), flow)).sum(1, keepdim=True) * (1 - outside(flow)) / KEY_UNIT**2

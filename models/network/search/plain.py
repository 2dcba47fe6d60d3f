"""A wide search for small fast objects, which coarse levels cannot see and the finest level cannot reach."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models.layers import Block, landing_points, outside, slopes, warp
from dain.models.network.dominant.plain import shift_flows, shift_inputs, shift_priors
from dain.models.network.kernels import LIBRARY, launch, team_extent
from dain.models.network.layout import (
    CELL,
    DISTANCE_COST,
    FEATURES,
    FIT_INPUTS,
    GATE_THRESHOLD,
    GOOD_FIT,
    KEY_UNIT,
    KEYS,
    SEARCH_REACH,
    SEARCH_SHARPNESS,
    SHIFT_INPUTS,
    SLOWEST_ROLL,
    STATE_CHANNELS,
    VECTOR,
)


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

    def with_leaving_shifts(self, corrected: Tensor) -> Tensor:
        """Undoes the correction where a cell took a shift out of the frame, and so had nothing to be compared with."""
        flow = self.flow()
        is_shift = (flow[:, None] == self.shifts).all(2).any(1, keepdim=True)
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

    def forward(self, keys: Tensor, grey: Tensor, state: Tensor, shifts: Tensor, level: int) -> Choice:
        """`keys`, `grey` and `state` hold the first frame's batch and then the second's. `shifts` may be (B,0,3)."""
        with torch.no_grad():
            flow, levels = state[:, :2], (KEY_UNIT * keys).round()
            found, probability, fit = best_matches(levels, flow).split([2, 1, 1], 1)
            found_fit = _fit(levels, found)
            trips = [_length(each + warp(_opposite(each), each)).log1p() for each in (found, flow)]
            # A match that the other frame has already explained well is probably a lookalike.
            taken = warp(_opposite(fit), found)
            fits = torch.cat([found_fit, fit, 2 * (found_fit - fit), taken, probability], 1)
            jumps = torch.cat([_length(found - flow), slopes(found).abs()], 1).log1p()
            inputs = [levels * (4 / KEY_UNIT), state[:, 2:].detach(), fits, *trips, jumps, outside(flow)]
            if count := shifts.shape[1]:
                inputs += shift_inputs(grey, flow, shifts, level)
        gates = 4 * (self.gate(*inputs)[:, : 1 + 2 * count].float() - GATE_THRESHOLD)
        gate, shift_gates, roll_gates = gates.split([1, count, count], 1)
        return Choice(flow, found, gate, shift_flows(shifts, level), shift_gates + 4 * shift_priors(shifts), roll_gates)


def best_matches(levels: Tensor, flow: Tensor) -> Tensor:
    """Each cell's best match around where its flow lands, from keys rounded to whole levels of 1 / KEY_UNIT.

    Returns (B,4,h,w): the flow to that match, its probability, and how well the given flow fits. A cell whose flow
    fits well is not searched, and gets the nearest whole flow with probability 0.
    """
    if not LIBRARY.is_native(flow.device):
        return best_matches_reference(levels, flow)
    batch, _, rows, columns = flow.shape
    first, second = levels.to(torch.int8).unflatten(1, (-1, 16)).permute(0, 1, 3, 4, 2).contiguous().chunk(2)
    flows = flow.permute(0, 2, 3, 1).float().contiguous()
    matches = flows.new_empty(batch, rows, columns, 4)
    keys, extent = (first, second, (columns, rows), batch // 2), team_extent(flow, columns, rows, batch)
    launch("search_widely", matches, extent, keys=keys, flows=flows, flow_channels=2, matches=matches)
    return matches.permute(0, 3, 1, 2)


def best_matches_reference(levels: Tensor, flow: Tensor) -> Tensor:
    rows, columns = flow.shape[-2:]
    own, other = (keys.permute(0, 2, 3, 1).flatten(0, 2) for keys in (levels, _opposite(levels)))
    x, y = landing_points(flow.nan_to_num())
    centre_x, centre_y = (x + 0.5).clamp(0, columns - 1).floor(), (y + 0.5).clamp(0, rows - 1).floor()
    origin = torch.arange(len(flow), device=flow.device).view(-1, 1, 1) * rows * columns
    best, total = torch.full_like(x, -torch.inf), torch.zeros_like(x)
    best_x, best_y = centre_x, centre_y
    for down in range(-SEARCH_REACH, SEARCH_REACH + 1):
        for across in range(-SEARCH_REACH, SEARCH_REACH + 1):
            x, y = (centre_x + across).clamp(0, columns - 1), (centre_y + down).clamp(0, rows - 1)
            score = (own * other[(origin + (y * columns + x).long()).flatten()]).sum(1).view_as(x)
            score = score - DISTANCE_COST * (abs(across) + abs(down))
            score = torch.where((x == centre_x + across) & (y == centre_y + down), score, -torch.inf)
            best_x, best_y = torch.where(score > best, x, best_x), torch.where(score > best, y, best_y)
            best, total = torch.maximum(best, score), total + _weight(score)
    fit = _fit(levels, flow)
    here = torch.stack(landing_points(torch.zeros_like(flow)), 1)
    searched = torch.cat([torch.stack([best_x, best_y], 1) - here, (_weight(best) / total)[:, None]], 1)
    kept = torch.cat([torch.stack([centre_x, centre_y], 1) - here, torch.zeros_like(fit)], 1)
    return torch.cat([torch.where(fit > GOOD_FIT, kept, searched), fit], 1)


def _weight(score: Tensor) -> Tensor:
    return (SEARCH_SHARPNESS * (score / KEY_UNIT**2 - 1)).exp()


def _fit(levels: Tensor, flow: Tensor) -> Tensor:
    """The cosine between each cell's key and the one that its flow lands on."""
    return (levels * warp(_opposite(levels), flow)).sum(1, keepdim=True) * (1 - outside(flow)) / KEY_UNIT**2


def _opposite(batch: Tensor) -> Tensor:
    return batch.roll(len(batch) // 2, 0)


def _length(flow: Tensor) -> Tensor:
    return flow.square().sum(1, keepdim=True).sqrt()

"""Features of one frame, and the flow and depth of a pair, at an eighth of the size."""

import itertools
import operator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import dain_ops
from dain.models.layers import (
    Block,
    Stage,
    merge_cells,
    opposite,
    outside,
    pad_to_multiple,
    slopes,
    squash,
    upsample,
    visible_colour,
    warp,
)
from dain.models.network.common.tiles import TILE_CELLS, tile_windows, tiles_along
from dain.models.network.config import NetworkSize
from dain.models.network.dominant.plain import dominant_shifts
from dain.models.network.kernels import may_launch
from dain.models.network.layout import (
    CELL,
    COARSEST_CELLS,
    ENCODER_INPUTS,
    FASTEST_SHOWN,
    FEATURES,
    MATCH_RADIUS,
    MATCH_ROWS,
    MATCHES,
    SEARCHED_LEVELS,
    STATE_CHANNELS,
    STATE_INPUTS,
)
from dain.models.network.search.plain import Choice, WideSearch
from dain.models.network.stillness.lookalikes import without_lookalikes
from dain.models.network.stillness.plain import find_frozen
from dain.models.tracing import constant

FEWEST_LEVELS = 3
_WINDOW = TILE_CELLS + 2 * MATCH_RADIUS
# Among all pairs of a tile's cell and a cell of its window, those that are neighbours.
_NEAR_PAIRS = [
    ((y * TILE_CELLS + x) * _WINDOW + y + down) * _WINDOW + x + right
    for y, x, down, right in itertools.product(*2 * [range(TILE_CELLS)], *2 * [range(MATCH_ROWS)])
]


class EncodedFrame(NamedTuple):
    frame: Tensor  # padded to whole cells
    features: list[Tensor]  # one for each pyramid level, finest first
    size: tuple[int, int]  # before padding
    keys: list[Tensor]  # one for each level that the wide search covers
    thumbnails: list[Tensor]  # the two finest levels' visible colours, at half their size

    def halves(self) -> list["EncodedFrame"]:
        """Splits the batch, for when both frames of each pair were encoded in one pass."""
        lists = [[level.chunk(2) for level in levels] for levels in (self.features, self.keys, self.thumbnails)]
        halves = []
        for half, frame in enumerate(self.frame.chunk(2)):
            features, keys, thumbnails = ([level[half] for level in levels] for levels in lists)
            halves.append(EncodedFrame(frame, features, self.size, keys, thumbnails))
        return halves


class Neighbour(NamedTuple):
    """The pair before or after another."""

    state: Tensor  # its finest motion state
    interval: float | Tensor  # its length in time, as a multiple of the other pair's
    background: Tensor | None = None  # These two let small things be tracked.
    blobs: Tensor | None = None


class Originals(NamedTuple):
    """A pair at full size, when the network looks at smaller copies."""

    first: Tensor  # padded, so that the copies have whole cells
    second: Tensor
    size: tuple[int, int]  # before padding
    frozen: Tensor  # the patches that did not change


class PairMotion(NamedTuple):
    first: EncodedFrame
    second: EncodedFrame
    # One for each level, finest first. The batch holds first-to-second, then second-to-first.
    states: list[Tensor]
    frozen: Tensor  # the patches that did not change
    choices: tuple[Choice, ...] = ()  # the wide search's, finest first
    overlay_velocity: Tensor | None = None  # (B,2,h,w), in pixels
    # A stream adds the rest.
    tone_curves: Tensor | None = None
    before: Neighbour | None = None
    after: Neighbour | None = None
    originals: Originals | None = None
    overlays: Tensor | None = None
    background: Tensor | None = None
    blobs: Tensor | None = None
    # A stream that has seen only zeros in the tone curves, or in the overlay velocity, saves the work on them.
    light_changes: bool = True
    overlay_rolls: bool = True

    def at_full_size(self) -> Originals:
        return self.originals or Originals(self.first.frame, self.second.frame, self.first.size, self.frozen)

    def without_lookalikes(self, overlays: Tensor) -> Tensor:
        frames, state = torch.cat(self.at_full_size()[:2]), self.states[0]
        spacing = CELL if self.originals is None else frames.shape[-1] // state.shape[-1]
        return without_lookalikes(overlays, frames, state, spacing)


def pyramid_cells(height: int, width: int) -> list[tuple[int, int]]:
    """Each level's size in cells. Larger frames get more levels, so the reach grows with the frame."""
    levels = [(-(-height // CELL), -(-width // CELL))]
    while len(levels) < FEWEST_LEVELS or max(levels[-1]) > COARSEST_CELLS:
        rows, columns = levels[-1]
        levels.append((-(-rows // 2), -(-columns // 2)))
    return levels


def match(first: Tensor, second: Tensor) -> Tensor:
    """The cosine between each cell of `first` and its neighbours in `second`, scaled up for the next layer."""
    second = second.to(first.dtype)
    if may_launch(first):
        return 2 * dain_ops.correlation(first, second, MATCH_RADIUS, 1, MATCH_RADIUS, 1, 1)
    batch, channels, rows, columns = first.shape
    products = tile_windows(first, 0).transpose(1, 2) @ tile_windows(second, MATCH_RADIUS)
    near = products.flatten(1).index_select(1, _near_pairs(first)) * (2 / channels)
    tiles = near.reshape(batch, -1, tiles_along(columns), TILE_CELLS, TILE_CELLS * MATCHES).transpose(2, 3)
    return tiles.reshape(batch, -1, TILE_CELLS * tiles_along(columns), MATCHES)[:, :rows, :columns].permute(0, 3, 1, 2)


@constant
def _near_pairs(device: torch.device) -> Tensor:
    return torch.tensor(_NEAR_PAIRS, device=device)


def as_shown(flow: Tensor, unit: int) -> Tensor:
    """A flow in units of so many pixels, within the speeds that training shows."""
    return flow.clamp(-FASTEST_SHOWN / unit, FASTEST_SHOWN / unit)


def inverse_depth(state: Tensor, power: int = 1) -> Tensor:
    return (3 * power * state[:, 2:3].tanh()).exp()


class MotionStage(Stage):
    """All levels share one encoder and one update block, so a frame of any size needs no scale setting.

    A level's flow is detached where the next takes it up. That level undoes the flow's errors through warps that carry
    no gradient, so what it would send back is noise, and strong enough to drown the loss on the flow itself.
    """

    def __init__(self, size: NetworkSize) -> None:
        super().__init__()
        self.encoder_quarter = Block(ENCODER_INPUTS, *size.encoder_quarter, None)
        self.encoder_eighth = Block(size.encoder_quarter[0], *size.encoder_eighth, FEATURES, stride=2, head_gain=1)
        self.update = Block(2 * FEATURES + MATCHES + STATE_INPUTS, *size.motion, STATE_CHANNELS)
        self.search = None if size.search is None else WideSearch(*size.search, size.dominant)
        self.dominant = size.dominant and size.search is not None
        self.remember_layers(MotionStage)

    def encode(self, frame: Tensor) -> EncodedFrame:
        if torch.compiler.is_compiling():
            # Each size then gets its own graph, as it has its own pyramid. Symbolic sizes take many minutes.
            frame = frame.reshape([operator.index(side) for side in frame.shape])
        height, width = frame.shape[-2:]
        frame = pad_to_multiple(frame.float(), CELL)
        picture = visible_colour(frame)
        features, thumbnails = [self._features(picture)], []
        for _ in pyramid_cells(height, width)[1:]:
            thumbnails.append(F.avg_pool2d(picture, 2))
            picture = pad_to_multiple(thumbnails[-1], CELL)
            features.append(self._features(picture))
        keys = [] if self.search is None else [self.search.keys(level) for level in features[:SEARCHED_LEVELS]]
        return EncodedFrame(frame, features, (height, width), keys, thumbnails[:SEARCHED_LEVELS])

    def _features(self, picture: Tensor) -> Tensor:
        # Detail is far weaker than the local mean, and matching depends on it.
        squares = merge_cells(picture, 4)
        cells = squares.reshape(-1, 16, 3, *squares.shape[2:])
        boosted = torch.add(-6 * cells.mean(1, keepdim=True), cells, alpha=8)
        raw = self.encoder_eighth(self.encoder_quarter(boosted.reshape_as(squares)))
        return (raw * (raw.float().square().mean(1, keepdim=True) + 1e-4).rsqrt()).to(raw.dtype)

    def estimate(self, first: EncodedFrame, second: EncodedFrame) -> PairMotion:
        states: list[Tensor] = []
        choices: list[Choice] = []
        greys = [[each.detach().mean(1, keepdim=True) for each in frame.thumbnails] for frame in (first, second)]
        shifts = dominant_shifts(*greys) if self.dominant else first.frame.new_zeros(len(first.frame), 0, 3)
        for level in reversed(range(len(first.features))):
            features0, features1 = first.features[level], second.features[level]
            own, other = torch.cat([features0, features1]), torch.cat([features1, features0])
            batch, _, rows, columns = own.shape
            if states:
                coarse = upsample(states[0], 2)[..., :rows, :columns]
                state = torch.cat([2 * coarse[:, :2].detach(), coarse[:, 2:]], 1)
            else:
                state = torch.zeros(batch, STATE_CHANNELS, rows, columns, device=own.device)
            if self.search is not None and level < SEARCHED_LEVELS:
                keys = torch.cat([first.keys[level], second.keys[level]])
                grey = torch.cat([each[level] for each in greys])
                choices.insert(0, self.search(keys, grey, state, shifts, level, own.dtype))
                chosen = choices[0].flow()
                state = torch.cat([chosen, state[:, 2:]], 1)
            states.insert(0, state + self._correction(own, other, state).float())
        if choices:
            states[0] = torch.cat([choices[0].with_leaving_shifts(chosen, states[0][:, :2]), states[0][:, 2:]], 1)
        frozen, rolls = find_frozen(first.frame, second.frame), choices[0].overlay_velocity() if choices else None
        return PairMotion(first, second, states, frozen, tuple(choices), rolls)

    def _correction(self, own: Tensor, other: Tensor, state: Tensor) -> Tensor:
        flow, rest = state.split([2, STATE_CHANNELS - 2], 1)
        lost = outside(flow)
        other = warp(other, flow) * (1 - lost)
        round_trip = flow + warp(opposite(flow), flow)
        motion = squash(4 * torch.cat([as_shown(flow, CELL), slopes(flow), round_trip], 1))
        speed, changes = motion.split([2, 6], 1)
        return self.update(own, other, match(own, other), speed / 4, changes, lost, rest)


def full_size_flow_and_depth(motion: PairMotion) -> tuple[Tensor, Tensor]:
    height, width = motion.first.size
    state = upsample(motion.states[0].chunk(2)[0], CELL)[..., :height, :width]
    return CELL * state[:, :2], inverse_depth(state)

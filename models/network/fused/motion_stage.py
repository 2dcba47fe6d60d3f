"""The motion stage over buffers of one frame size.

Frames take turns in a ring of slots. What is known of a pair lies in the slot of its second frame.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dain.models.graphs import Join, Replayer
from dain.models.network.fused.blocks import FusedBlock
from dain.models.network.fused.matching import match_features
from dain.models.network.fused.structs import FramePair, Planes, Size
from dain.models.network.kernels import launch
from dain.models.network.layout import (
    CELL,
    CHUNKS,
    FIELD_CHANNELS,
    KEYS,
    SEARCHED_LEVELS,
    TILE,
    VECTOR,
)
from dain.models.network.motion import MotionStage, pyramid_cells
from dain.models.network.search import search_extent

_DIRECTIONS = 2


class _Blocks:
    def __init__(self, stage: MotionStage, dtype: torch.dtype) -> None:
        self.quarter, self.eighth = FusedBlock(stage.encoder_quarter, dtype), FusedBlock(stage.encoder_eighth, dtype)
        self.update = FusedBlock(stage.update, dtype, has_matches=True)
        if stage.search is not None:
            self.key, self.gate = FusedBlock(stage.search.key, dtype), FusedBlock(stage.search.gate, dtype)


class _Level:
    def __init__(self, size: Size, slots: int, is_searched: bool, blocks: _Blocks) -> None:
        self.size, self.is_searched = size, is_searched
        self.encoder_input = blocks.quarter.new_input(1, size.times(2))
        self.motion_input = blocks.update.new_input(_DIRECTIONS, size)
        buffer, (columns, rows) = self.motion_input.values.new_zeros, size
        self.next_picture = buffer(4 * rows, 4 * columns, 4, dtype=torch.float32)
        self.features = buffer(slots, CHUNKS, rows, columns, VECTOR)
        self.warped = buffer(_DIRECTIONS, CHUNKS, rows, columns, VECTOR)
        self.field = buffer(_DIRECTIONS, rows, columns, FIELD_CHANNELS, dtype=torch.float32)  # before its correction
        self.key_input = blocks.key.new_input(1, size) if is_searched else (None, 0, 0)
        if is_searched:
            self.keys = buffer(slots, 2, rows, columns, KEYS // 2, dtype=torch.int8)
            self.matches = buffer(_DIRECTIONS, rows, columns, 4, dtype=torch.float32)
            self.gate_input = blocks.gate.new_input(_DIRECTIONS, size)


class FusedMotion:
    """`shrink` is how many times smaller the copies are that the network looks at. `dtype` is the convolutions'.

    With `packs`, the frames themselves take half the memory (csrc/packed.h), and only the fused stages can read them.
    """

    def __init__(
        self,
        stage: MotionStage,
        shape: torch.Size,
        replayer: Replayer,
        dtype: torch.dtype,
        slots: int = 2,
        shrink: int = 1,
        packs: bool = False,
    ) -> None:
        device = stage.update.stem.weight.device
        self.channels, self.size, self.shrink = shape[1], Size(shape[3], shape[2]), shrink
        self.cells = columns, rows = Size(*(-(-side // (CELL * shrink)) for side in self.size))
        self.padded = self.cells.times(CELL * shrink)
        self._replayer = replayer
        self._blocks = _Blocks(stage, dtype)
        self.levels = [
            _Level(Size(*cells[::-1]), slots, stage.search is not None and index < SEARCHED_LEVELS, self._blocks)
            for index, cells in enumerate(pyramid_cells(CELL * rows, CELL * columns))
        ]
        self.features, self.warped = self.levels[0].features, self.levels[0].warped
        self.seen = torch.empty(slots, CELL * rows, CELL * columns, 4, device=device)
        whole = (slots, self.padded.height, self.padded.width)
        if packs:
            self.frames = self.seen.new_empty(whole, dtype=torch.int64)
        else:
            self.frames = self.seen if shrink == 1 else self.seen.new_empty(*whole, 4)
        self._form = "_packed" if packs else ""
        self.fields = self.seen.new_zeros(slots, _DIRECTIONS, rows, columns, FIELD_CHANNELS)

        self._mask_bytes = Size(self.padded.width // 8, self.padded.height)
        self.frozen, self.overlays = self.frames.new_empty(2, slots, *self._mask_bytes[::-1], dtype=torch.uint8)
        self._changed, self._candidates, *self._line_middles = (torch.empty_like(self.frozen[0]) for _ in range(4))
        self._tiles = Size(*(-(-side // TILE) for side in self.padded))
        self._balances = self.frames.new_empty(self._tiles[::-1], dtype=torch.int32)
        self._busy_tiles = torch.empty_like(self._balances, dtype=torch.uint8)

    def launch_on_frames(self, name: str, extent: Size, **fields: Any) -> None:
        launch(name + self._form, self.features, extent, **fields)

    def frame_pair(self, slot: int) -> FramePair:
        return FramePair(self.frames[slot - 1], self.frames[slot], self.padded)

    def seen_pair(self, slot: int) -> FramePair:
        return FramePair(self.seen[slot - 1], self.seen[slot], self.cells.times(CELL))

    def load(self, frame: Tensor, slot: int) -> None:
        planes = Planes(frame, self.channels, self.size)
        self.launch_on_frames("import_frame", self.padded, planes=planes, frame=self.frames[slot], padded=self.padded)

    def encode_and_estimate(self, slot: int) -> None:
        """As one step, the coarse levels' many small launches overlap the finest level's encoder."""
        self.estimate(slot, self.encode(slot))

    def encode(self, slot: int) -> list[Join]:
        """Returns what waits for each level's features."""
        joins = []
        like, picture, size = self.features, self.seen[slot], self.cells.times(CELL)
        if self.shrink > 1:
            self.launch_on_frames(
                "shrink_frame", size, frame=self.frames[slot], factor=self.shrink, copy=picture, size=size
            )
        for level in self.levels:
            cells = level.size.times(2)
            launch(
                "encoder_input",
                like,
                cells,
                picture=picture,
                size=size,
                is_frame=level is self.levels[0],
                input=level.encoder_input,
                cells=cells,
                smaller=level.next_picture,
            )
            picture, size = level.next_picture, level.size.times(4)
            with self._replayer.branch() as join:
                self._encode_level(level, slot)
            joins.append(join)
        return joins

    def _encode_level(self, level: _Level, slot: int) -> None:
        like, size, blocks, key_input = self.features, level.size, self._blocks, level.key_input
        raw = blocks.eighth(blocks.quarter(level.encoder_input.values).values)
        launch(
            "normalise_features", like, size, prediction=raw, features=level.features[slot], copy=key_input, size=size
        )
        if (features := key_input[0]) is not None:
            launch("round_keys", like, size, prediction=blocks.key(features), keys=level.keys[slot], size=size)

    def estimate(self, slot: int, joins: Sequence[Join] = ()) -> None:
        """The motion from the frame in the slot before this one."""
        with self._replayer.branch():
            self._find_what_stays(slot)
        for index, level in reversed(list(enumerate(self.levels))):
            if joins:
                joins[index]()
            if level.is_searched:
                self._search(level, slot)
            like, size, joined = self.features, level.size, level.motion_input
            pair = level.features[slot - 1], level.features[slot]
            extent = (*size, _DIRECTIONS * (CHUNKS + 1))
            launch(
                "motion_input", like, extent, pair=pair, field=level.field, size=size, input=joined, warped=level.warped
            )
            match_features(pair, level.warped, size, joined)
            finer = self.levels[max(index - 1, 0)]
            launch(
                "advance_field",
                like,
                (*finer.size, _DIRECTIONS),
                field=level.field,
                prediction=self._blocks.update(joined.values),
                size=size,
                doubling=index > 0,
                result=finer.field if index > 0 else self.fields[slot],
                result_size=finer.size,
            )

    def _search(self, level: _Level, slot: int) -> None:
        like, extent, field, matches = self.features, (*level.size, _DIRECTIONS), level.field, level.matches
        keys = (level.keys[slot - 1], level.keys[slot], level.size, 1)
        searchers = search_extent(like, *extent)
        launch("search_widely", like, searchers, keys=keys, flows=field, flow_channels=FIELD_CHANNELS, matches=matches)
        launch("gate_input", like, extent, keys=keys, field=field, matches=matches, input=level.gate_input)
        gate = self._blocks.gate(level.gate_input.values)
        launch("choose_flow", like, extent, prediction=gate, matches=matches, field=field, size=level.size)

    def _find_what_stays(self, slot: int) -> None:
        like, frames, size, changed = self.features, self.frame_pair(slot), self._mask_bytes, self._changed
        tiles, balances, busy, candidates = self._tiles, self._balances, self._busy_tiles, self._candidates
        testers = self.padded if like.is_cuda else size  # as in write_byte
        self.launch_on_frames(
            "find_changes", testers, first=frames.first, second=frames.second, changed=changed, bytes=size
        )
        launch("find_frozen", like, size, changed=changed, frozen=self.frozen[slot], bytes=size)
        launch("weigh_tiles", like, tiles, changed=changed, bytes=size, balances=balances, tiles=tiles)
        launch("find_busy_tiles", like, tiles, balances=balances, tiles=tiles, is_amid_motion=busy)
        launch("find_candidates", like, size, changed=(changed, size), busy=(busy, tiles), candidates=candidates)
        masks = changed, candidates, size
        self.launch_on_frames("find_overlays", testers, frames=frames, masks=masks, overlays=self.overlays[slot])
        middles = *self._line_middles, size
        self.launch_on_frames("find_line_middles", testers, frames=frames, busy=(busy, tiles), middles=middles)
        launch("add_lines", like, size, middles=middles, overlays=self.overlays[slot])

"""The motion stage over buffers of one frame size."""

from collections.abc import Sequence

from dain.models.graphs import Join, Replayer
from dain.models.network.blocks.fused import FusedBlock
from dain.models.network.common.frames import FrameRing
from dain.models.network.common.structs import Size
from dain.models.network.layout import CHUNKS, SEARCHED_LEVELS, STATE_CHANNELS, VECTOR
from dain.models.network.motion.matching import match_features
from dain.models.network.motion.plain import MotionStage, pyramid_cells
from dain.models.network.search.fused import FusedSearch
from dain.models.network.stillness.fused import FusedStillness

_DIRECTIONS = 2


class _Blocks:
    def __init__(self, stage: MotionStage, ring: FrameRing) -> None:
        dtype, search = ring.like.dtype, stage.search
        self.quarter, self.eighth = FusedBlock(stage.encoder_quarter, dtype), FusedBlock(stage.encoder_eighth, dtype)
        self.update = FusedBlock(stage.update, dtype, has_matches=True)
        self.search = None if search is None else (FusedBlock(search.key, dtype), FusedBlock(search.gate, dtype))


class _Level:
    def __init__(self, size: Size, ring: FrameRing, blocks: _Blocks, may_search: bool) -> None:
        self.size = columns, rows = size
        self.encoder_input = blocks.quarter.new_input(1, size.times(2))
        self.motion_input = blocks.update.new_input(_DIRECTIONS, size)
        self.next_picture = ring.new_buffer(4 * rows, 4 * columns, 4)
        self.features = ring.new_buffer(ring.slots, CHUNKS, rows, columns, VECTOR, dtype=ring.like.dtype)
        self.warped = ring.new_buffer(_DIRECTIONS, CHUNKS, rows, columns, VECTOR, dtype=ring.like.dtype)
        self.state = ring.new_buffer(_DIRECTIONS, rows, columns, STATE_CHANNELS)  # before its correction
        self.search = FusedSearch(*blocks.search, ring, size) if may_search and blocks.search else None


class FusedMotion:
    def __init__(self, stage: MotionStage, ring: FrameRing, replayer: Replayer) -> None:
        self.ring, self._replayer = ring, replayer
        self._blocks = _Blocks(stage, ring)
        self.levels = [
            _Level(Size(columns, rows), ring, self._blocks, may_search=index < SEARCHED_LEVELS)
            for index, (rows, columns) in enumerate(pyramid_cells(ring.seen_size.height, ring.seen_size.width))
        ]
        self.features, self.warped = self.levels[0].features, self.levels[0].warped
        self.states = ring.new_buffer(ring.slots, *self.levels[0].state.shape)
        self.stillness = FusedStillness(ring)

    def encode_and_estimate(self, slot: int) -> None:
        """As one step, the coarse levels' many small launches overlap the finest level's encoder."""
        self.estimate(slot, self.encode(slot))

    def encode(self, slot: int) -> list[Join]:
        """Returns what waits for each level's features."""
        ring, joins = self.ring, []
        ring.make_seen(slot)
        picture, size = ring.seen[slot], ring.seen_size
        for level in self.levels:
            cells = level.size.times(2)
            ring.launch(
                "encoder_input",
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
        raw = self._blocks.eighth(self._blocks.quarter(level.encoder_input.values).values)
        copy = level.search.key_input if level.search else (None, 0, 0)
        self.ring.launch(
            "normalise_features", level.size, prediction=raw, features=level.features[slot], copy=copy, size=level.size
        )
        if level.search:
            level.search.make_keys(slot)

    def estimate(self, slot: int, joins: Sequence[Join] = ()) -> None:
        """The motion from the frame in the slot before this one."""
        with self._replayer.branch():
            self.stillness.find(slot)
        for index, level in reversed(list(enumerate(self.levels))):
            if joins:
                joins[index]()
            if level.search:
                level.search.choose(slot, level.state)
            self._update(index, slot)

    def _update(self, index: int, slot: int) -> None:
        """Corrects a level's state, and hands it on to the next finer one."""
        ring, level, finer = self.ring, self.levels[index], self.levels[max(index - 1, 0)]
        size, joined, pair = level.size, level.motion_input, (level.features[slot - 1], level.features[slot])
        extent = (*size, _DIRECTIONS * (CHUNKS + 1))
        ring.launch("motion_input", extent, pair=pair, state=level.state, size=size, input=joined, warped=level.warped)
        match_features(pair, level.warped, size, joined)
        ring.launch(
            "advance_state",
            (*finer.size, _DIRECTIONS),
            state=level.state,
            prediction=self._blocks.update(joined.values),
            size=size,
            doubling=index > 0,
            result=finer.state if index > 0 else self.states[slot],
            result_size=finer.size,
        )

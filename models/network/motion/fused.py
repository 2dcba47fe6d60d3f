"""The motion stage over buffers of one frame size."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dain.models.graphs import Join, Replayer, Urgency, no_wait
from dain.models.network.blocks.fused import FusedBlock
from dain.models.network.common.frames import FrameRing
from dain.models.network.common.structs import Size
from dain.models.network.dominant.fused import FusedShifts
from dain.models.network.layout import CHUNKS, SEARCHED_LEVELS, STATE_CHANNELS, THUMBNAIL_CELL, VECTOR
from dain.models.network.motion.matching import match_features
from dain.models.network.motion.plain import MotionStage, pyramid_cells
from dain.models.network.search.fused import FusedSearch
from dain.models.network.stillness.fused import FusedStillness
from dain.models.network.tracking.fused import FusedTracking

_DIRECTIONS = 2


class _Blocks:
    def __init__(self, stage: MotionStage, ring: FrameRing, precision: torch.dtype) -> None:
        dtype, search = ring.like.dtype, stage.search
        self.quarter, self.eighth = FusedBlock(stage.encoder_quarter, dtype), FusedBlock(stage.encoder_eighth, dtype)
        self.update = FusedBlock(stage.update, dtype, has_matches=True)
        # No gate follows the finest level's update, so coarser rounding can tip no choice there.
        self.last_update = self.update if precision == dtype else FusedBlock(stage.update, precision, has_matches=True)
        self.search = None if search is None else (FusedBlock(search.key, dtype), FusedBlock(search.gate, dtype))


class _Level:
    def __init__(self, index: int, size: Size, ring: FrameRing, blocks: _Blocks) -> None:
        self.index, self.size = index, size
        columns, rows = size
        self.encoder_input = blocks.quarter.new_input(1, size.times(2))
        self.motion_input = blocks.update.new_input(_DIRECTIONS, size)
        self.thumbnails = ring.new_buffer(ring.slots, THUMBNAIL_CELL * rows, THUMBNAIL_CELL * columns, 4)
        self.greys = ring.new_buffer(*self.thumbnails.shape[:3])
        self.features = ring.new_buffer(ring.slots, CHUNKS, rows, columns, VECTOR, dtype=ring.like.dtype)
        self.warped = ring.new_buffer(_DIRECTIONS, CHUNKS, rows, columns, VECTOR, dtype=ring.like.dtype)
        self.state = ring.new_buffer(_DIRECTIONS, rows, columns, STATE_CHANNELS)  # as the coarser level left it
        self.search = FusedSearch(*blocks.search, ring, size) if index < SEARCHED_LEVELS and blocks.search else None


class FusedMotion:
    def __init__(
        self,
        stage: MotionStage,
        ring: FrameRing,
        replayer: Replayer,
        precision: torch.dtype,
        tracks: bool = False,
        source: Tensor | None = None,
    ) -> None:
        """With a `source`, each frame is loaded from there, as part of its graph. Otherwise the caller loads it."""
        self.ring, self.replayer, self._source = ring, replayer, source
        self._blocks = _Blocks(stage, ring, precision)
        self.levels = [
            _Level(index, Size(columns, rows), ring, self._blocks)
            for index, (rows, columns) in enumerate(pyramid_cells(ring.seen_size.height, ring.seen_size.width))
        ]
        self.features, self.warped = self.levels[0].features, self.levels[0].warped
        self.states = ring.new_buffer(ring.slots, *self.levels[0].state.shape)
        self.backgrounds = ring.new_buffer(*self.states.shape[:-1], 2)
        self._overlay_velocities = ring.new_buffer(ring.slots, *ring.cells[::-1], 2)
        self.tracking = (
            FusedTracking(ring, self.levels[0].thumbnails, self.backgrounds, self.states) if tracks else None
        )
        self.stillness = FusedStillness(ring)
        self._shifts = FusedShifts(ring, [level.greys for level in self.levels]) if stage.dominant else None

    def overlay_velocity(self, slot: int) -> Tensor | None:
        return self._overlay_velocities[slot] if self._shifts else None

    def encode_and_estimate(self, slot: int) -> None:
        """As one step, the coarse levels' many small launches overlap the finest level's encoder."""
        self.estimate(slot, *self.encode(slot))

    def encode(self, slot: int) -> tuple[list[Join], Join]:
        """Returns what waits for each level's features, and for the frame's spectrum."""
        ring, joins, transformed = self.ring, [], no_wait
        if self._source is not None:
            ring.load(self._source, slot)
        ring.make_seen(slot)
        picture, size = ring.seen[slot], ring.seen_size
        for level in self.levels:
            cells = level.size.times(2)
            ring.launch(
                "encoder_input",
                cells,
                picture=picture,
                size=size,
                is_frame=level.index == 0,
                input=level.encoder_input,
                cells=cells,
                smaller=level.thumbnails[slot],
                grey=level.greys[slot],
            )
            picture, size = level.thumbnails[slot], level.size.times(THUMBNAIL_CELL)
            # The coarse levels are a long chain of small launches, which the finest must not hold up.
            with self.replayer.branch(Urgency.MIDDLE if level.index == 0 else Urgency.HIGHEST) as join:
                self._encode_level(level, slot)
            joins.append(join)
            if self._shifts and self._shifts.level == level.index:
                with self.replayer.branch() as transformed:
                    self._shifts.transform(slot)
        return joins, transformed

    def _encode_level(self, level: _Level, slot: int) -> None:
        raw = self._blocks.eighth(self._blocks.quarter(level.encoder_input.values).values)
        copy = level.search.key_input if level.search else (None, 0, 0)
        self.ring.launch(
            "normalise_features", level.size, prediction=raw, features=level.features[slot], copy=copy, size=level.size
        )
        if level.search:
            level.search.make_keys(slot)

    def estimate(self, slot: int, encoded: Sequence[Join] = (), transformed: Join = no_wait) -> None:
        """The motion from the frame in the slot before this one."""
        with self.replayer.branch(Urgency.LOWEST):
            self.stillness.find(slot)
        with self.replayer.branch() as shifted:
            for search in filter(None, (level.search for level in self.levels)):
                search.misfits.clear()
            transformed()
            shifts = self._shifts.find(slot) if self._shifts else None
        for level in reversed(self.levels):
            if encoded:
                encoded[level.index]()
            state = level.state
            if level.index == 0:
                with self.replayer.branch(Urgency.LOWEST):
                    self._find_background(state, slot)
            if level.search:
                shifted()
                rolls = self.overlay_velocity(slot) if level.index == 0 else None
                state = level.search.choose(slot, state, (shifts, level.index), level.greys, rolls)
            self._update(level, state, shifts, slot)

    def overlays(self, slot: int) -> Tensor:
        """The last step needs the pair's motion, and may be repeated. So it is left to run beside the rendering."""
        self.stillness.drop_lookalikes(slot, self.states[slot])
        return self.stillness.overlays[slot]

    def _find_background(self, state: Tensor, slot: int) -> None:
        cells, background = self.ring.cells, self.backgrounds[slot]
        self.ring.launch("find_background", (*cells, _DIRECTIONS), state=state, size=cells, background=background)
        if self.tracking:
            self.tracking.find_blobs(slot)

    def _update(self, level: _Level, state: Tensor, shifts: Tensor | None, slot: int) -> None:
        """Corrects a level's state, and hands it on to the next finer one."""
        ring, finer = self.ring, self.levels[max(level.index - 1, 0)]
        size, joined, pair = level.size, level.motion_input, (level.features[slot - 1], level.features[slot])
        extent = (*size, _DIRECTIONS * (CHUNKS + 1))
        ring.launch("motion_input", extent, pair=pair, state=state, size=size, input=joined, warped=level.warped)
        match_features(pair, level.warped, size, joined)
        block = self._blocks.last_update if finer is level else self._blocks.update
        ring.launch(
            "advance_state",
            (*finer.size, _DIRECTIONS),
            state=state,
            prediction=block(joined.values),
            size=size,
            doubling=finer is not level,
            shifts=(shifts if finer is level else None, 0),
            result=self.states[slot] if finer is level else finer.state,
            result_size=finer.size,
        )

"""The motion stage over buffers of one frame size. It holds two frames, in slots 0 and 1."""

import torch
from dain.models.graphs import Replayer
from dain.models.network.fused.blocks import FusedBlock
from dain.models.network.kernels import activation_type, kernel
from dain.models.network.layout import CELL, CHUNKS, FIELD_CHANNELS, MATCH_ROWS, TILE
from dain.models.network.motion import MotionStage, pyramid_cells
from torch import Tensor


class _Level:
    def __init__(self, rows: int, columns: int, encoder_inputs: int, motion_inputs: int, device: torch.device) -> None:
        dtype = activation_type(device)
        self.size = (columns, rows)
        self.encoder_input = torch.empty(1, 2 * rows, 2 * columns, encoder_inputs, dtype=dtype, device=device)
        self.next_picture = torch.empty(4 * rows, 4 * columns, 4, device=device)
        self.features = torch.empty(2, CHUNKS, rows, columns, 8, dtype=dtype, device=device)
        self.warped = torch.empty_like(self.features)
        self.motion_input = torch.empty(2, rows, columns, motion_inputs, dtype=dtype, device=device)
        self.field = torch.zeros(2, rows, columns, FIELD_CHANNELS, device=device)  # before this level's correction


class FusedMotion:
    def __init__(self, stage: MotionStage, shape: torch.Size, replayer: Replayer) -> None:
        device = stage.update.stem.weight.device
        _, self.channels, self.height, self.width = shape
        self._replayer = replayer
        self._encoder_quarter, self._encoder_eighth = (
            FusedBlock(stage.encoder_quarter),
            FusedBlock(stage.encoder_eighth),
        )
        self._update = FusedBlock(stage.update, has_matches=True)
        inputs = self._encoder_quarter.inputs, self._update.inputs
        self._levels = [_Level(*cells, *inputs, device) for cells in pyramid_cells(self.height, self.width)]
        finest = self._levels[0]
        columns, rows = self.cells = finest.size
        self.padded = (CELL * columns, CELL * rows)
        self.frames = torch.empty(2, CELL * rows, CELL * columns, 4, device=device)
        self.features, self.warped = finest.features, finest.warped
        self.field = torch.empty_like(finest.field)
        masks = torch.empty(3, CELL * rows, columns, dtype=torch.uint8, device=device)
        self._changed, self.frozen, self.overlays = masks
        self._tiles = (-(-self.width // TILE), -(-self.height // TILE))
        self._balances = masks.new_empty(self._tiles[::-1], dtype=torch.int32)

    def load(self, frame: Tensor, slot: int) -> None:
        source = (frame, self.channels, self.width, self.height)
        kernel("import_frame")(self.features, (*self.padded, 1), *source, self.frames[slot], *self.padded)

    def frame_pair(self, newer: int) -> tuple[Tensor, Tensor, int, int]:
        """FramePair in quads.h."""
        return self.frames[1 - newer], self.frames[newer], *self.padded

    def encode(self, slot: int) -> None:
        picture = self.frames[slot]
        for level in self._levels:
            cells = (2 * level.size[0], 2 * level.size[1])
            source = (picture, picture.shape[1], picture.shape[0], level is self._levels[0])
            targets = (level.encoder_input, *cells, level.next_picture)
            kernel("encoder_input")(self.features, (*cells, 1), *source, *targets)
            picture = level.next_picture
            with self._replayer.branch():
                raw = self._encoder_eighth(self._encoder_quarter(level.encoder_input))
                features = (level.features[slot], *level.size)
                kernel("normalise_features")(raw, (*level.size, 1), raw, self._encoder_eighth.bias, *features)

    def estimate(self, newer: int) -> None:
        """The motion from the frame in the other slot to the one in `newer`."""
        like = self.features
        with self._replayer.branch():
            self._find_what_stays(newer)
        for index, level in reversed(list(enumerate(self._levels))):
            pair, size, joined = (level.features[1 - newer], level.features[newer]), level.size, level.motion_input
            kernel("motion_input")(like, (*size, 2 * (CHUNKS + 1)), *pair, level.field, *size, joined, level.warped)
            kernel("match_features")(like, (*size, 2 * MATCH_ROWS), *pair, level.warped, *size, joined, joined.shape[3])
            correction = (self._update(joined), self._update.bias)
            finer = self._levels[max(index - 1, 0)]
            target = (index > 0, finer.field if index > 0 else self.field, *finer.size)
            kernel("advance_field")(like, (*finer.size, 2), level.field, *correction, *size, *target)

    def _find_what_stays(self, newer: int) -> None:
        like, masks = self.features, (self.cells[0], self.padded[1])
        kernel("find_changes")(like, (*masks, 1), *self.frames, self._changed, *masks)
        kernel("find_frozen")(like, (*masks, 1), self._changed, self.frozen, *masks)
        changes = (self._changed, *masks, self._balances, *self._tiles)
        kernel("weigh_tiles")(like, (*self._tiles, 1), *changes)
        kernel("find_overlays")(like, (*masks, 1), *self.frame_pair(newer), *changes, self.overlays)

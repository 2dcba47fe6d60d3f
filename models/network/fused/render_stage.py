"""The render stage over buffers of one frame size."""

import torch
from dain.models.network.fused.blocks import FusedBlock
from dain.models.network.fused.motion_stage import FusedMotion
from dain.models.network.kernels import kernel
from dain.models.network.layout import CHUNKS, MATCH_ROWS
from dain.models.network.rendering import RenderStage
from torch import Tensor


class _Scale:
    """A block, its input, and the paths at its resolution."""

    def __init__(self, block: FusedBlock, columns: int, rows: int, like: Tensor) -> None:
        self.block = block
        self.extent = (columns, rows, 1)
        self.input = like.new_empty(1, rows, columns, block.inputs)
        velocities, favour = (like.new_empty(rows, columns, count, dtype=torch.float32) for count in (4, 1))
        self.paths = (velocities, favour, columns, rows)  # Paths in paths.h

    def predict(self) -> tuple[Tensor, Tensor | None]:
        return self.block(self.input), self.block.bias

    def refine_into(self, finer: "_Scale", step: float) -> tuple[Tensor, Tensor | None]:
        prediction, bias = self.predict()
        settings = (prediction.shape[3] // 4, step)
        kernel("refine_paths")(self.input, finer.extent, *self.paths, prediction, bias, *settings, *finer.paths)
        return prediction, bias


class FusedRendering:
    def __init__(self, stage: RenderStage, motion: FusedMotion) -> None:
        self._motion = motion
        (columns, rows), like = motion.cells, motion.features
        self._eighth = _Scale(FusedBlock(stage.refine_eighth, has_matches=True), columns, rows, like)
        self._quarter = _Scale(FusedBlock(stage.refine_quarter), 2 * columns, 2 * rows, like)
        self._half = _Scale(FusedBlock(stage.synthesis), 4 * columns, 4 * rows, like)
        self._sums = like.new_empty(2, rows, columns, 3, dtype=torch.int64)
        self.time = motion.frames.new_zeros(())
        self.result = motion.frames.new_empty(1, motion.channels, motion.height, motion.width)

    def render(self, newer: int) -> None:
        """Writes the frame at `time` to `result`."""
        motion, quarter, half, like = self._motion, self._quarter, self._half, self._half.input
        frames = motion.frame_pair(newer)
        self._project(newer)
        memory = self._eighth.refine_into(quarter, step=4.0)
        kernel("quarter_quads")(like, half.extent, *frames, self.time, *quarter.paths, quarter.input)
        kernel("quarter_clues")(like, quarter.extent, *memory, self.time, *quarter.paths, quarter.input)
        memory = quarter.refine_into(half, step=1.0)
        kernel("half_input")(like, half.extent, *frames, *memory, self.time, *half.paths, half.input)
        size = (motion.width, motion.height)
        target = (self.result, motion.channels, *size, motion.overlays)
        kernel("finish")(like, (*size, 1), *frames, motion.frozen, *half.predict(), self.time, *half.paths, *target)

    def _project(self, newer: int) -> None:
        motion, eighth, sums = self._motion, self._eighth, self._sums.zero_()
        like, size, field, warped = eighth.input, motion.cells, motion.field, motion.warped
        kernel("project_field")(like, (*size, 2), field, self.time, *size, sums, whole_planes=True)
        kernel("resolve_paths")(like, eighth.extent, sums, field, *eighth.paths)
        sources = (motion.features[1 - newer], motion.features[newer], field, sums, self.time, *eighth.paths)
        kernel("eighth_input")(like, (*size, 2 * (CHUNKS + 1) + 1), *sources, eighth.input, warped)
        target = (eighth.input, eighth.block.inputs)
        kernel("match_features")(like, (*size, MATCH_ROWS), warped[0], None, warped[1], *size, *target)

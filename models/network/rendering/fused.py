"""The render stage over buffers of one frame size."""

import torch
from torch import Tensor

from dain.models.graphs import Urgency
from dain.models.layers import Block
from dain.models.network.blocks.fused import FusedBlock
from dain.models.network.common.structs import (
    EVERYWHERE,
    Conditions,
    Paths,
    Planes,
    Prediction,
    Region,
    Size,
    Synthesis,
)
from dain.models.network.kernels import launch, team_extent
from dain.models.network.layout import CHUNKS, REGION_TILE, WARP
from dain.models.network.light.fused import FusedLight
from dain.models.network.motion.fused import FusedMotion
from dain.models.network.motion.matching import match_features
from dain.models.network.rendering.pixels import in_view_weight
from dain.models.network.rendering.plain import RenderStage


class _Resolution:
    """A block, its input, and the paths at its size. Without curves, the straight paths are the same buffer."""

    def __init__(
        self,
        block: Block,
        dtype: torch.dtype,
        size: Size,
        like: Tensor,
        curves: bool,
        skips: bool,
        has_matches: bool = False,
    ) -> None:
        self.size, self.region = size, Region.empty(size, like.device) if skips else EVERYWHERE
        self.block = FusedBlock(block, dtype, has_matches, self.region)
        self.input = self.block.new_input(1, size)
        self.paths = Paths.empty(size, like.device)
        self.straight = Paths.empty(size, like.device) if curves else self.paths


class FusedRendering:
    def __init__(
        self, stage: RenderStage, motion: FusedMotion, curves: bool, dtype: torch.dtype, result: Tensor
    ) -> None:
        self._result = Planes(result, motion.ring.channels, motion.ring.size)
        self._motion, self._holding, self._curves = motion, stage.holding, curves
        self._depth_power, self._light = stage.depth_power, FusedLight(motion.ring)
        like, cells, floats = motion.features, motion.ring.cells, motion.ring.seen
        self._eighth = _Resolution(stage.refine_eighth, dtype, cells, like, curves, skips=False, has_matches=True)
        self._quarter = _Resolution(stage.refine_quarter, dtype, cells.times(2), like, curves, stage.skipping)
        self._half = _Resolution(stage.synthesis, dtype, cells.times(4), like, curves=False, skips=stage.skipping)
        # Each quad's difference and detail.
        self._comparison = tuple(floats.new_empty(2, *self._half.size[::-1])) if stage.skipping else (None, None)
        self._sums = like.new_zeros(2, cells.height, cells.width, 3, dtype=torch.int64)
        self._projected = Paths.empty(cells, like.device) if curves else self._eighth.paths
        self._evidence = floats.new_empty(cells.height, cells.width, 2, 4)
        if motion.ring.shrink > 1:
            self._final = Paths.empty(cells.times(8), like.device)
            self._staying = torch.empty_like(self._final.mask_logit)
        # These lie in memory, so that one CUDA graph serves every time and every window.
        self._moment = floats.new_zeros(3)
        self._time, self._intervals = self._moment[:1], self._moment[1:]
        self._last_moment = [0.0, 0.0, 0.0]

    def render(self, slot: int, t: float, before: float | None, after: float | None) -> Tensor:
        moment = [t, before or 0.0, after or 0.0]
        for index, value in enumerate(moment):
            if value != self._last_moment[index]:
                self._moment[index].fill_(value)
        self._last_moment = moment
        self._motion.replayer.run(self._render, slot)
        return self._result.values

    def _render(self, slot: int) -> None:
        eighth, quarter, half, time = self._eighth, self._quarter, self._half, self._time
        motion, like, tracking = self._motion, half.input.values, self._motion.tracking
        frames = motion.ring.seen_pair(slot), self._conditions(slot, 1)
        self._project(slot)
        self._fetch_features(slot)
        # These are small, and the first block leaves room for them on a large card. The sums must start at 0 next time.
        with motion.replayer.branch() as lit:
            self._light.find(slot, motion.backgrounds[slot])
            self._sums.zero_()
            if quarter.region.tiles is not None:
                quarter.region.tiles.zero_()
        hidden = eighth.block(eighth.input.values)
        # Not sooner: a tile of that block needs a whole multiprocessor, and would wait for these.
        with motion.replayer.branch(Urgency.LOWEST) as matched:
            motion.overlays(slot)
            if tracking:
                tracking.match(slot, time, self._intervals)
        self._refine(eighth, hidden, 4.0, quarter)
        with motion.replayer.branch() as described:
            launch(
                "quarter_path_inputs",
                like,
                quarter.size,
                hidden=hidden,
                time=time,
                paths=quarter.straight,
                input=quarter.input,
            )
        lit()
        launch(
            "quarter_quads",
            like,
            half.size,
            frames=frames,
            time=time,
            paths=quarter.paths,
            input=quarter.input,
            comparison=self._comparison,
        )
        self._find_hard_tiles()
        described()
        hidden = quarter.block(quarter.input.values)
        self._refine(quarter, hidden, 1.0, half)
        tiles = half.region.tiles if like.is_cuda else None
        launch(
            "half_input",
            like,
            half.size if tiles is None else (WARP, -(-half.region.across * REGION_TILE**2 // WARP), len(tiles)),
            frames=frames,
            hidden=hidden,
            time=time,
            paths=half.paths,
            holding=self._holding,
            input=half.input,
            region=half.region,
            by_tiles=tiles is not None,
        )
        prediction = half.block(half.input.values)
        matched()
        self._finish(slot, prediction)
        if tracking:
            tracking.draw(slot, time, motion.stillness.overlays[slot], self._result)

    def _conditions(self, slot: int, factor: int) -> Conditions:
        rolls, cells = self._motion.overlay_velocity(slot), self._motion.ring.cells
        return Conditions(self._light.curves, rolls, cells, factor.bit_length() - 1, in_view_weight(rolls))

    def _project(self, slot: int) -> None:
        motion, eighth, time, sums = self._motion, self._eighth, self._time, self._sums
        like, size, state, projected = eighth.input.values, eighth.size, motion.states[slot], self._projected
        launch(
            "project_flow",
            like,
            (*size, 2),
            whole_planes=True,
            state=state,
            time=time,
            size=size,
            depth_power=self._depth_power,
            sums=sums,
        )
        launch("resolve_paths", like, size, sums=sums, state=state, paths=projected)
        if self._curves:
            states = motion.states[slot - 1], state, motion.states[(slot + 1) % len(motion.states)]
            window = (time, self._intervals, projected)
            launch("weigh_bends", like, (*size, 2), window=window, states=states, evidence=self._evidence)
            launch(
                "bend_paths",
                like,
                size,
                window=window,
                evidence=self._evidence,
                straight=eighth.straight,
                bent=eighth.paths,
            )

    def _fetch_features(self, slot: int) -> None:
        motion, eighth = self._motion, self._eighth
        like, size, warped = eighth.input.values, eighth.size, motion.warped
        launch(
            "eighth_input",
            like,
            (*size, 2 * (CHUNKS + 1) + 1),
            pair=(motion.features[slot - 1], motion.features[slot]),
            state=motion.states[slot],
            sums=self._sums,
            time=self._time,
            straight=eighth.straight,
            bent=eighth.paths,
            input=eighth.input,
            warped=warped,
        )
        match_features((warped[0], None), warped[1], size, eighth.input)

    def _refine(self, coarse: _Resolution, prediction: Prediction, step: float, fine: _Resolution) -> None:
        has_straight = fine.straight is not fine.paths
        launch(
            "refine_paths",
            prediction.values,
            fine.size,
            coarse=coarse.paths,
            prediction=prediction,
            channels=prediction.values.shape[3] // 4,
            step=step,
            fine=fine.paths,
            straight=(coarse.straight, fine.straight) if has_straight else 2 * ((None, None, fine.size),),
            region=coarse.region,
        )

    def _find_hard_tiles(self) -> None:
        quarter, half, like = self._quarter, self._half, self._half.input.values
        if half.region.tiles is not None:
            extent = team_extent(like, half.region.across, len(half.region.tiles))
            launch(
                "find_hard_tiles",
                like,
                extent,
                comparison=self._comparison,
                time=self._time,
                paths=quarter.paths,
                half=half.region,
                quarter=quarter.region,
            )

    def _finish(self, slot: int, prediction: Prediction) -> None:
        motion, paths, like = self._motion, self._half.paths, prediction.values
        frames, frozen, overlays = (
            motion.ring.pair(slot),
            motion.stillness.frozen[slot],
            motion.stillness.overlays[slot],
        )
        result, conditions = self._result, self._conditions(slot, motion.ring.shrink)
        if motion.ring.shrink == 1:
            synthesis = Synthesis(
                frames, conditions, frozen, prediction, self._time, paths, self._holding, self._half.region
            )
            launch("finish", like, motion.ring.size, synthesis=synthesis, result=result, overlays=overlays)
            return
        final, staying = self._final, self._staying
        launch(
            "pixel_paths",
            like,
            final.size,
            prediction=prediction,
            coarse=paths,
            fine=final,
            staying=staying,
            region=self._half.region,
        )
        motion.ring.launch_on_frames(
            "finish_enlarged",
            motion.ring.size,
            frames=frames,
            conditions=conditions,
            frozen=frozen,
            overlays=overlays,
            time=self._time,
            paths=final,
            staying=staying,
            holding=self._holding,
            result=result,
        )

"""`splat`'s rendering over buffers of one frame size."""

from torch import Tensor

from dain.models.network.common.structs import Planes
from dain.models.network.kernels import launch
from dain.models.network.motion.fused import FusedMotion
from dain.models.network.splat.plain import splatted


class FusedSplat:
    def __init__(self, motion: FusedMotion, result: Tensor) -> None:
        self._motion = motion
        buffer, channels, padded = motion.ring.frames.new_empty, motion.ring.channels, motion.ring.padded
        self._pictures = Planes(buffer(2, channels, padded.height, padded.width), channels, padded)
        self._flows = Planes(buffer(2, 2, padded.height, padded.width), 2, padded)
        self._result = Planes(result, channels, motion.ring.size)

    def render(self, slot: int, t: float, before: float | None, after: float | None) -> Tensor:
        """Its paths are straight. The op takes t as a number, so this is no CUDA graph."""
        motion, pictures, flows = self._motion, self._pictures, self._flows
        like, frames, state = motion.features, motion.ring.pair(slot), (motion.states[slot], motion.ring.cells)
        launch(
            "draft_inputs", like, (*motion.ring.padded, 2), frames=frames, state=state, pictures=pictures, flows=flows
        )
        moved = splatted(pictures.values[:1], pictures.values[1:], flows.values[:1], flows.values[1:], t)
        launch(
            "finish_draft",
            like,
            motion.ring.size,
            frames=frames,
            masks=(motion.stillness.frozen[slot], motion.overlays(slot)),
            state=state,
            time=float(t),
            moved=pictures._replace(values=moved.contiguous()),
            result=self._result,
        )
        return self._result.values

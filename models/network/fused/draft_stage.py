"""`splat`'s rendering over buffers of one frame size."""

from torch import Tensor

from dain.models.network.draft import splatted
from dain.models.network.fused.motion_stage import FusedMotion
from dain.models.network.fused.structs import Planes
from dain.models.network.kernels import launch


class FusedDraft:
    def __init__(self, motion: FusedMotion, result: Tensor) -> None:
        self._motion = motion
        buffer, channels, padded = motion.frames.new_empty, motion.channels, motion.padded
        self._pictures = Planes(buffer(2, channels, padded.height, padded.width), channels, padded)
        self._flows = Planes(buffer(2, 2, padded.height, padded.width), 2, padded)
        self._result = Planes(result, channels, motion.size)

    def render(self, slot: int, t: float) -> Tensor:
        """The op takes t as a number, so this is no CUDA graph."""
        motion, pictures, flows = self._motion, self._pictures, self._flows
        like, frames, field = motion.features, motion.frame_pair(slot), (motion.fields[slot], motion.cells)
        launch("draft_inputs", like, (*motion.padded, 2), frames=frames, field=field, pictures=pictures, flows=flows)
        moved = splatted(pictures.values[:1], pictures.values[1:], flows.values[:1], flows.values[1:], t)
        launch(
            "finish_draft",
            like,
            motion.size,
            frames=frames,
            masks=(motion.frozen[slot], motion.overlays[slot]),
            field=field,
            time=float(t),
            moved=pictures._replace(values=moved.contiguous()),
            result=self._result,
        )
        return self._result.values

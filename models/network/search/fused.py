"""The wide search over buffers of one frame size."""

import torch
from torch import Tensor

from dain.models.network.blocks.fused import FusedBlock
from dain.models.network.common.frames import FrameRing
from dain.models.network.common.structs import Size
from dain.models.network.layout import KEYS, STATE_CHANNELS, THUMBNAIL_CELL
from dain.models.network.search.misfits import new_misfits, search_misfits


class FusedSearch:
    """For one pyramid level. The levels share the blocks `key` and `gate`."""

    def __init__(self, key: FusedBlock, gate: FusedBlock, ring: FrameRing, size: Size) -> None:
        self._key, self._gate, self._ring, self._size = key, gate, ring, size
        self.key_input, self._gate_input = key.new_input(1, size), gate.new_input(2, size)
        self.keys = ring.new_buffer(ring.slots, 2, size.height, size.width, KEYS // 2, dtype=torch.int8)
        self._matches = ring.new_buffer(2, size.height, size.width, 4)
        self.misfits = new_misfits(self._matches)
        self._chosen = ring.new_buffer(2, size.height, size.width, STATE_CHANNELS)

    def make_keys(self, slot: int) -> None:
        """From the features in `key_input`."""
        prediction = self._key(self.key_input.values)
        self._ring.launch("round_keys", self._size, prediction=prediction, keys=self.keys[slot], size=self._size)

    def choose(
        self,
        slot: int,
        state: Tensor,
        shifts: tuple[Tensor | None, int],
        greys: Tensor,
        overlay_velocities: Tensor | None,
    ) -> Tensor:
        """`state` with another flow wherever the gate prefers one. `shifts` holds them, if any, and this level.

        `misfits` must have been cleared.
        """
        ring, size, matches = self._ring, self._size, self._matches
        keys, extent = (self.keys[slot - 1], self.keys[slot], size, 1), (*size, 2)
        search_misfits(ring.like, keys[:2], state, matches, self.misfits)
        ring.launch(
            "gate_input",
            extent,
            keys=keys,
            state=state,
            matches=matches,
            shifts=shifts,
            greys=tuple((greys[each], size.times(THUMBNAIL_CELL)) for each in (slot - 1, slot)),
            input=self._gate_input,
        )
        gates, chosen = self._gate(self._gate_input.values), self._chosen
        ring.launch(
            "choose_flow",
            extent,
            prediction=gates,
            matches=matches,
            shifts=shifts,
            state=state,
            chosen=chosen,
            overlay_velocities=overlay_velocities,
            size=size,
        )
        return chosen

"""The masks of what stays put, over buffers of one frame size. They hold one bit a pixel."""

import torch
from torch import Tensor

from dain.models.network.common.frames import FrameRing
from dain.models.network.common.structs import Size
from dain.models.network.layout import TILE


class FusedStillness:
    def __init__(self, ring: FrameRing) -> None:
        self._ring = ring
        self._bytes = Size(ring.padded.width // 8, ring.padded.height)
        self._testers = ring.padded if ring.like.is_cuda else self._bytes  # as in write_byte
        self._tiles = Size(*(-(-side // TILE) for side in ring.padded))
        self.frozen, self.overlays = ring.new_buffer(2, ring.slots, *self._bytes[::-1], dtype=torch.uint8)
        self._changed, self._candidates, *self._line_middles = (torch.empty_like(self.frozen[0]) for _ in range(4))
        self._balances = ring.new_buffer(*self._tiles[::-1], dtype=torch.int32)
        self._busy_tiles = torch.empty_like(self._balances, dtype=torch.uint8)

    def find(self, slot: int) -> None:
        ring, frames, size, changed = self._ring, self._ring.pair(slot), self._bytes, self._changed
        tiles, balances, busy, candidates = self._tiles, self._balances, self._busy_tiles, self._candidates
        testers = self._testers
        ring.launch_on_frames(
            "find_changes", testers, first=frames.first, second=frames.second, changed=changed, bytes=size
        )
        ring.launch("find_frozen", size, changed=changed, frozen=self.frozen[slot], bytes=size)
        ring.launch("weigh_tiles", tiles, changed=changed, bytes=size, balances=balances, tiles=tiles)
        ring.launch("find_busy_tiles", tiles, balances=balances, tiles=tiles, is_amid_motion=busy)
        ring.launch("find_candidates", size, changed=(changed, size), busy=(busy, tiles), candidates=candidates)
        masks = changed, candidates, size
        ring.launch_on_frames("find_overlays", testers, frames=frames, masks=masks, overlays=self.overlays[slot])
        middles = *self._line_middles, size
        ring.launch_on_frames("find_line_middles", testers, frames=frames, busy=(busy, tiles), middles=middles)
        ring.launch("add_lines", size, middles=middles, overlays=self.overlays[slot])

    def drop_lookalikes(self, slot: int, state: Tensor) -> None:
        ring, overlays = self._ring, self.overlays[slot]
        ring.launch_on_frames(
            "drop_lookalikes", self._testers, frames=ring.pair(slot), state=state, cells=ring.cells, overlays=overlays
        )

"""The masks of what stays put, over buffers of one frame size. They hold one bit a pixel."""

import torch
from torch import Tensor

from dain.models.network.common.frames import FrameRing
from dain.models.network.common.structs import Size
from dain.models.network.common.worklist import Worklist
from dain.models.network.layout import TILE

_WARPS = 2048


class FusedStillness:
    def __init__(self, ring: FrameRing) -> None:
        self._ring = ring
        self._bytes = Size(ring.padded.width // 8, ring.padded.height)
        self._testers = ring.padded if ring.like.is_cuda else self._bytes  # as in write_byte
        self._tiles = Size(*(-(-side // TILE) for side in ring.padded))
        self.frozen, self.overlays = ring.new_buffer(2, ring.slots, *self._bytes[::-1], dtype=torch.uint8)
        self._changed = torch.empty_like(self.frozen[0])
        self._line_middles = ring.new_buffer(2, *self._bytes[::-1], dtype=torch.uint8)
        self._candidates, self._ridges, *self._overlay_bytes = (
            Worklist.empty(mask.numel(), mask.device, _WARPS)
            for mask in (self._changed, self._line_middles, *self.overlays)
        )
        self._balances = ring.new_buffer(*self._tiles[::-1], dtype=torch.int32)
        self._busy_tiles = torch.empty_like(self._balances, dtype=torch.uint8)

    def find(self, slot: int) -> None:
        ring, frames, size, changed = self._ring, self._ring.pair(slot), self._bytes, self._changed
        tiles, balances, busy = self._tiles, self._balances, self._busy_tiles
        for each in (self._candidates, self._ridges, self._overlay_bytes[slot]):
            each.clear()
        ring.launch_on_frames(
            "find_changes", self._testers, first=frames.first, second=frames.second, changed=changed, bytes=size
        )
        ring.launch("find_frozen", size, changed=changed, frozen=self.frozen[slot], bytes=size)
        ring.launch("weigh_tiles", tiles, changed=changed, bytes=size, balances=balances, tiles=tiles)
        ring.launch("find_busy_tiles", tiles, balances=balances, tiles=tiles, is_amid_motion=busy)
        candidates, ridges = (self.overlays[slot], size, self._candidates), (self._line_middles, size, self._ridges)
        ring.launch("find_candidates", size, changed=(changed, size), busy=(busy, tiles), candidates=candidates)
        ring.launch_on_frames(
            "find_overlays", self._candidates.extent, frames=frames, changed=changed, candidates=candidates
        )
        ring.launch_on_frames("find_ridges", self._testers, frames=frames, busy=(busy, tiles), ridges=ridges)
        ring.launch_on_frames("find_line_middles", self._ridges.extent, frames=frames, ridges=ridges)
        ring.launch("add_lines", size, middles=tuple(self._line_middles), overlays=self._sparse_overlays(slot))

    def drop_lookalikes(self, slot: int, state: Tensor) -> None:
        ring, extent, overlays = self._ring, self._overlay_bytes[slot].extent, self._sparse_overlays(slot)
        ring.launch_on_frames(
            "drop_lookalikes", extent, frames=ring.pair(slot), state=state, cells=ring.cells, overlays=overlays
        )

    def _sparse_overlays(self, slot: int) -> tuple[Tensor, Size, Worklist]:
        return self.overlays[slot], self._bytes, self._overlay_bytes[slot]

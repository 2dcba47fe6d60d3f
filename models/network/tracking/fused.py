"""Blobs and their tracks over buffers of one frame size."""

import torch
from torch import Tensor

from dain.models.network.common.frames import FrameRing
from dain.models.network.common.structs import FramePair, Planes, Size
from dain.models.network.common.worklist import Worklist
from dain.models.network.kernels import team_extent
from dain.models.network.layout import BLOB_CHANNELS, THUMBNAIL_CELL, whole_vectors

_WARPS = 1024


class FusedTracking:
    """`thumbnails`, `backgrounds` and `states` are the motion stage's, for each slot."""

    def __init__(self, ring: FrameRing, thumbnails: Tensor, backgrounds: Tensor, states: Tensor) -> None:
        self._ring, self._thumbnails, self._backgrounds, self._states = ring, thumbnails, backgrounds, states
        self._samples, (columns, rows) = ring.cells.times(THUMBNAIL_CELL), ring.cells
        self._outliers = ring.new_buffer(2, rows, columns, dtype=torch.int32)
        self._with_outliers, self._with_patches, self._sure = (
            Worklist.empty(self._outliers.numel(), ring.like.device, _WARPS) for _ in range(3)
        )
        self.blobs = ring.new_buffer(ring.slots, 2, rows, columns, BLOB_CHANNELS)  # stale wherever `has_blob` is 0
        self.has_blob = ring.new_buffer(ring.slots, 2, rows, whole_vectors(columns), dtype=torch.uint8)[..., :columns]
        self._tracks, self._moves = ring.new_buffer(2, rows, columns, 6), ring.new_buffer(2, rows, columns, 2)
        self._teams, self._factor = team_extent(ring.like, *ring.cells, 2), ring.padded.width // self._samples.width
        self._claimed = Worklist.empty(self._samples.width * self._samples.height, ring.like.device, _WARPS)
        self._owners = ring.new_buffer(*self._samples[::-1], 3, dtype=torch.int32), self._samples, self._claimed

    def _blobs(self, slot: int, side: int = 0) -> tuple[Tensor, Tensor, Size]:
        return self.blobs[slot, side], self.has_blob[slot, side], self._ring.cells

    def find_blobs(self, slot: int) -> None:
        ring, background, blobs = self._ring, self._backgrounds[slot], self._blobs(slot)
        patches, with_outliers, with_patches = (self._outliers, ring.cells), self._with_outliers, self._with_patches
        with_outliers.clear()
        with_patches.clear()
        ring.launch(
            "find_outliers",
            self._teams,
            thumbnails=FramePair(self._thumbnails[slot - 1], self._thumbnails[slot], self._samples),
            background=background,
            outliers=self._outliers,
            blobs=blobs,
            found=with_outliers,
        )
        ring.launch(
            "find_patches",
            with_outliers.extent,
            patches=patches,
            with_outliers=with_outliers,
            with_patches=with_patches,
        )
        ring.launch(
            "find_blobs",
            with_patches.extent,
            frames=ring.seen_pair(slot),
            background=background,
            patches=patches,
            with_patches=with_patches,
            blobs=blobs,
        )

    def match(self, slot: int, time: Tensor, intervals: Tensor) -> None:
        """It needs nothing from the network's frame, so it can run beside the rendering."""
        ring, earlier, later = self._ring, (slot - 1) % self._ring.slots, (slot + 1) % self._ring.slots
        self._sure.clear()
        self._claimed.clear()
        ring.launch(
            "match_blobs",
            self._teams,
            pair=self._blobs(slot),
            before=(self._blobs(earlier, 0), self._backgrounds[earlier, 1], intervals[:1]),
            after=(self._blobs(later, 1), self._backgrounds[later, 0], intervals[1:]),
            frames=ring.seen_pair(slot),
            states=self._states[slot],
            time=time,
            factor=self._factor,
            tracks=self._tracks,
            sure=self._sure,
        )

    def draw(self, slot: int, time: Tensor, overlays: Tensor, result: Planes) -> None:
        ring, pair = self._ring, self._blobs(slot)
        ring.launch(
            "place_tracks",
            self._sure.extent,
            pair=pair,
            frames=ring.seen_pair(slot),
            time=time,
            tracks=self._tracks,
            sure=self._sure,
            owners=self._owners,
            moves=self._moves,
            result=result,
            factor=self._factor,
        )
        ring.launch_on_frames(
            "draw_tracks",
            self._claimed.extent,
            frames=ring.pair(slot),
            overlays=overlays,
            pair=pair,
            time=time,
            moves=self._moves,
            owners=self._owners,
            result=result,
        )

"""The last few frames of a stream, as the kernels read them (frames.h)."""

from typing import Any

import torch
from torch import Tensor

from dain.models.network.common.structs import FramePair, Planes, Size
from dain.models.network.kernels import compile_ahead, launch
from dain.models.network.layout import CELL


class FrameRing:
    """Frames take turns in a ring of slots. What is known of a pair lies in the slot of its second frame.

    `frames` are padded to whole cells. `seen` are the copies that the network looks at, which are `shrink` times
    smaller. With `packs`, the frames take half the memory, and only the kernels can read them.
    """

    def __init__(
        self, shape: torch.Size, device: torch.device, dtype: torch.dtype, slots: int, shrink: int, packs: bool
    ) -> None:
        compile_ahead(device, dtype, shrink > 1, packs)
        self.channels, self.size, self.slots, self.shrink = shape[1], Size(shape[3], shape[2]), slots, shrink
        self.cells = Size(*(-(-side // (CELL * shrink)) for side in self.size))
        self.padded, self.seen_size = self.cells.times(CELL * shrink), self.cells.times(CELL)
        # Kernels are compiled for the convolutions' type, also those that never meet it.
        self.like = torch.empty(0, dtype=dtype, device=device)
        self.seen = self.new_buffer(slots, self.seen_size.height, self.seen_size.width, 4)
        whole = (slots, self.padded.height, self.padded.width)
        if packs:
            self.frames = self.new_buffer(*whole, dtype=torch.int64)
        else:
            self.frames = self.seen if shrink == 1 else self.new_buffer(*whole, 4)
        self._form = "_packed" if packs else ""

    def new_buffer(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.like.new_zeros(shape, dtype=dtype)

    def launch(self, name: str, extent: tuple[int, ...], **fields: Any) -> None:
        launch(name, self.like, extent, **fields)

    def launch_on_frames(self, name: str, extent: tuple[int, ...], **fields: Any) -> None:
        """For a kernel that reads `frames`, and so has a second form for packed ones."""
        self.launch(name + self._form, extent, **fields)

    def pair(self, slot: int) -> FramePair:
        return FramePair(self.frames[slot - 1], self.frames[slot], self.padded)

    def seen_pair(self, slot: int) -> FramePair:
        return FramePair(self.seen[slot - 1], self.seen[slot], self.seen_size)

    def load(self, frame: Tensor, slot: int) -> None:
        planes = Planes(frame, self.channels, self.size)
        self.launch_on_frames("import_frame", self.padded, planes=planes, frame=self.frames[slot], padded=self.padded)

    def make_seen(self, slot: int) -> None:
        if self.shrink > 1:
            size = self.seen_size
            self.launch_on_frames(
                "shrink_frame", size, frame=self.frames[slot], factor=self.shrink, copy=self.seen[slot], size=size
            )

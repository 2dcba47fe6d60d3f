"""The dominant shifts over buffers of one frame size."""

import torch
from torch import Tensor

from dain.models.network.common.frames import FrameRing
from dain.models.network.common.structs import Size
from dain.models.network.dominant.plain import correlated_level, transform_size
from dain.models.network.layout import SHIFTS


class FusedShifts:
    def __init__(self, ring: FrameRing, greys: list[Tensor]) -> None:
        """`greys` holds the two finest levels' grey thumbnails, for each slot."""
        self.level = correlated_level(*ring.cells)
        self._ring, self._greys = ring, greys[self.level]
        self._grey_size = Size(self._greys.shape[2], self._greys.shape[1])
        self._size = width, height = Size(*map(transform_size, self._grey_size))
        self._tapered = ring.new_buffer(height, width)
        self._spectra = ring.new_buffer(ring.slots, height, width // 2 + 1, dtype=torch.complex64)
        self._product = torch.empty_like(self._spectra[0])
        self._ranks = ring.new_buffer(SHIFTS, dtype=torch.int64)
        self._shifts = ring.new_buffer(SHIFTS, 3)

    def transform(self, slot: int) -> None:
        grey = self._greys[slot], self._grey_size
        self._ring.launch("taper", self._grey_size, grey=grey, tapered=self._tapered, pitch=self._size.width)
        self._spectra[slot] = torch.fft.rfft2(self._tapered)

    def find(self, slot: int) -> Tensor:
        """The shifts from the frame in the slot before this one."""
        ring, size, spectra = self._ring, self._size, (self._spectra[slot - 1], self._spectra[slot])
        ring.launch("cross_power", self._product.shape[::-1], spectra=spectra, size=size, product=self._product)
        surface = torch.fft.irfft2(self._product, size[::-1], norm="forward").contiguous(), size
        for known in range(SHIFTS):
            ring.launch("find_peak", size, surface=surface, ranks=self._ranks, known=known)
        ring.launch(
            "find_shifts", (SHIFTS, 1), surface=surface, ranks=self._ranks, level=self.level, shifts=self._shifts
        )
        return self._shifts

"""What the pipeline needs of its input, be that a file, a pipe or arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np
from torch import Tensor

from dain.analysis import thumbnails
from dain.media.picture import Layout, PictureFormat
from dain.timing.spans import SourceFrame

from .copies import pack
from .measures import shrink_planes
from .still_areas import StillAreas

RawFrame = SourceFrame[list[np.ndarray]]

_SPOT_CONTRAST = 40.5 / 255  # Compression seldom changes 2x2 samples by so much.


class Planes:
    """One picture. Its arrays may belong to a decoder, so they are never written to."""

    def __init__(self, arrays: Sequence[np.ndarray], layout: Layout, still_areas: StillAreas | None = None) -> None:
        self.arrays = arrays
        self._layout = layout
        self._still_areas = still_areas
        self._thumbnail: thumbnails.Thumbnail | None = None
        self.pinned: Tensor | None = None

    def pin(self) -> None:
        """Moves it into one piece of memory from which a GPU can fetch it."""
        if self.pinned is None:
            self.pinned, self.arrays = pack(self.arrays, self._layout.dtype, pinned=True)

    @property
    def thumbnail(self) -> thumbnails.Thumbnail:
        # Not a cached_property, which in Python 3.11 runs for only one picture at a time.
        if self._thumbnail is None:
            whole = thumbnails.thumbnail_of_planes(
                self._for_thumbnail(), self._layout.peak, self._layout.family == "rgb", shrink_planes
            )
            self._thumbnail = self._still_areas.hide(whole) if self._still_areas else whole
        return self._thumbnail

    def equals(self, other: "Planes") -> bool:
        # One row settles it for nearly every pair, and a few more for most of the rest.
        pairs, middle = list(zip(self.arrays, other.arrays, strict=True)), len(self.arrays[0]) // 2
        if self.arrays[0][middle, ::16].tolist() != other.arrays[0][middle, ::16].tolist():
            return False
        return all(np.array_equal(mine[::rows], theirs[::rows]) for rows in (64, 1) for mine, theirs in pairs)

    def moves_to(self, other: "Planes") -> bool:
        """Whether anything moves. A ball or a flake over still ground may be too small to show in the thumbnails."""
        if not thumbnails.is_repeat(self.thumbnail, other.thumbnail):
            return True
        return not self._still_areas and self._differs_in_a_spot(other, _SPOT_CONTRAST * self._layout.peak)

    def _differs_in_a_spot(self, other: "Planes", limit: float) -> bool:
        return any(
            cv2.norm(mine, theirs, cv2.NORM_INF) > limit and has_spot(cv2.absdiff(mine, theirs) > limit)
            for mine, theirs in zip(self.arrays, other.arrays, strict=True)
        )

    def _for_thumbnail(self) -> Sequence[np.ndarray]:
        """The planes on the host, at their own size or at the thumbnail's."""
        return self.arrays


def has_spot(mask: np.ndarray | Tensor) -> bool:
    """Whether any 2x2 neighbours are all true."""
    pairs = mask[..., 1:] & mask[..., :-1]
    return bool((pairs[..., 1:, :] & pairs[..., :-1, :]).any())


@dataclass(frozen=True)
class Footage:
    """`read(since)` gives the frames from the one that shows at that time, or from an earlier one."""

    picture: PictureFormat
    rate: Fraction
    first: Fraction
    end: Fraction | None  # None for a pipe, which gives its frames only once, and may keep its reader waiting.
    read: Callable[[Fraction], Iterable[RawFrame]]
    planes: type[Planes] = Planes  # What holds the pictures that it reads.
    may_have_fields: bool = True  # If not, its pictures are never examined for them.
    is_hand_held: bool = False  # If so, each pair is aligned before the network sees it.

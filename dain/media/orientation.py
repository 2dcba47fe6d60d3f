"""How a stored picture is turned and mirrored to show upright."""

from typing import NamedTuple

import numpy as np

from dain.options import Size

_OF_EXIF = {2: (0, True), 3: (2, False), 4: (2, True), 5: (3, True), 6: (3, False), 7: (1, True), 8: (1, False)}


class Orientation(NamedTuple):
    """Quarter turns anticlockwise, and then a swap of left and right."""

    turns: int = 0
    is_mirrored: bool = False

    @classmethod
    def of_exif(cls, code: object) -> "Orientation":
        return cls(*_OF_EXIF[code]) if isinstance(code, int) and code in _OF_EXIF else cls()

    def turned(self, turns: int) -> "Orientation":
        return self._replace(turns=(self.turns + (-turns if self.is_mirrored else turns)) % 4)

    def mirrored(self) -> "Orientation":
        return self._replace(is_mirrored=not self.is_mirrored)

    def size(self, size: tuple[int, int]) -> Size:
        """From the stored width and height to the upright ones, or back."""
        return Size(*size[::-1]) if self.turns % 2 else Size(*size)

    def apply(self, plane: np.ndarray) -> np.ndarray:
        """Returns a view."""
        turned = np.rot90(plane, self.turns)
        return turned[:, ::-1] if self.is_mirrored else turned

"""How a video's pixels are stored and shown. Plain data, with no PyAV."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

# FFmpeg's codes, which are those of ITU-T H.273 apart from the range.
RGB_MATRIX, BT709, UNSPECIFIED, JPEG_MATRIX, BT601, BT2020 = 0, 1, 2, 5, 6, 9
LIMITED_RANGE, FULL_RANGE = 1, 2
LINEAR_TRANSFER, SRGB_TRANSFER = 8, 13
HDR_TRANSFERS = PQ, HLG = 16, 18

CHROMA_NAMES = {(0, 0): "444", (1, 0): "422", (1, 1): "420", (0, 1): "440", (2, 0): "411", (2, 2): "410"}


@dataclass(frozen=True)
class Layout:
    """Planar samples: Y, or Y U V, or G B R, then alpha. Chroma is halved `chroma_shift` times across and down."""

    family: Literal["gray", "yuv", "rgb"]
    depth: int = 8  # 32 stands for float32, in which white is 1.
    chroma_shift: tuple[int, int] = (0, 0)
    alpha: bool = False

    @property
    def name(self) -> str:
        """FFmpeg's name for it."""
        alpha = "a" if self.alpha else ""
        stems = {"gray": "gray", "rgb": f"gbr{alpha}p", "yuv": f"yuv{alpha}{CHROMA_NAMES[self.chroma_shift]}p"}
        return stems[self.family] + "f" * (self.depth == 32) + (f"{self.depth}le" if self.depth > 8 else "")

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.depth == 8 else np.float32 if self.depth == 32 else np.uint16)

    @property
    def peak(self) -> int:
        return 1 if self.depth == 32 else 2**self.depth - 1


@dataclass(frozen=True)
class PictureFormat:
    """A frame's size and layout, with the tags as the source gives them."""

    width: int
    height: int
    layout: Layout
    matrix: int = UNSPECIFIED
    range: int = 0
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    chroma_location: str = "unspecified"
    pixel_aspect: Fraction | None = None
    display_matrix: tuple[int, ...] | None = None
    # HDR10: the x and y of red, green, blue and white, then the least and the greatest luminance in cd/m².
    mastering_display: tuple[Fraction, ...] | None = None
    light_level: tuple[int, int] | None = None

    @property
    def plane_shapes(self) -> list[tuple[int, int]]:
        across, down = self.layout.chroma_shift
        full, chroma = (self.height, self.width), (-(-self.height >> down), -(-self.width >> across))
        return [full, *[chroma] * (0 if self.layout.family == "gray" else 2), *[full] * self.layout.alpha]

    @property
    def aspect(self) -> Fraction:
        """Of the picture as it shows, before any rotation."""
        return Fraction(self.width, self.height) * (self.pixel_aspect or 1)

    @property
    def is_linear(self) -> bool:
        """As in EXR: light of any strength and sign, multiplied by alpha."""
        return self.layout.depth == 32 and self.transfer == LINEAR_TRANSFER

    @property
    def likely_matrix(self) -> int:
        """The tag, or the guess that players make from the size."""
        if self.matrix not in (RGB_MATRIX, UNSPECIFIED):
            return self.matrix
        return BT709 if self.width >= 1280 or self.height > 576 else BT601

    @property
    def full_range(self) -> bool:
        return self.range == FULL_RANGE or (self.range != LIMITED_RANGE and self.layout.family != "yuv")

"""How far a pixel format is from the source's, and the filters that lead to it."""

import dataclasses
import math
from typing import NamedTuple

from dain.media.colour_conversion import WIDE_PRIMARIES, ColourSpace
from dain.media.containers import DPX, EXR, Y4M, Container
from dain.media.picture import (
    BT709,
    BT2020,
    FULL_RANGE,
    HDR_TRANSFERS,
    JPEG_MATRIX,
    LIMITED_RANGE,
    LINEAR_TRANSFER,
    RGB_MATRIX,
    SRGB_TRANSFER,
    UNSPECIFIED,
    Layout,
    PictureFormat,
)
from dain.media.planes import Filter, layout_of, scaling
from dain.options import check_size

# By the signs of the display matrix's upper left 2x2.
_TURNS: dict[tuple[int, ...], list[Filter]] = {
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
    (-1, 0, 0, -1): [("hflip", ""), ("vflip", "")],
    (-1, 0, 0, 1): [("hflip", "")],
    (1, 0, 0, -1): [("vflip", "")],
}


class Mismatch(NamedTuple):
    """How a pixel format differs from the wanted one. The worst loss is first, so the best format sorts first."""

    loses_alpha: bool
    lost_colour: int
    lost_bits: int
    other_family: bool
    waste: int
    other_packing: bool

    @property
    def changes_samples(self) -> bool:
        return any(self._replace(other_packing=False))


def for_playback(layout: Layout) -> Layout:
    """Players expect lossy video in YUV, and most take only 4:2:0."""
    return Layout("yuv", min(layout.depth, 10), (1, 1), layout.alpha) if layout.family == "rgb" else layout


def mismatch_of(wanted: Layout, name: str) -> Mismatch:
    held = layout_of(name)
    finer = [mine - theirs for mine, theirs in zip(wanted.chroma_shift, held.chroma_shift, strict=True)]
    lost_colour = 0 if wanted.family == "gray" else 9 if held.family == "gray" else -sum(min(0, n) for n in finer)
    waste = max(0, held.depth - wanted.depth) + sum(map(abs, finer)) + 4 * (held.alpha and not wanted.alpha)
    if wanted.family == "gray" and held.family == "yuv":
        waste -= 2 * sum(held.chroma_shift)
    return Mismatch(
        loses_alpha=wanted.alpha and not held.alpha,
        lost_colour=lost_colour,
        lost_bits=max(0, wanted.depth - held.depth),
        other_family=held.family != wanted.family,
        waste=waste,
        other_packing=name != wanted.name,
    )


def as_srgb(linear: PictureFormat) -> PictureFormat:
    """What linear light becomes on its way into any other format than EXR."""
    return dataclasses.replace(linear, layout=dataclasses.replace(linear.layout, depth=16), transfer=SRGB_TRANSFER)


def viewing_colour_space(source: PictureFormat, container: Container) -> ColourSpace | None:
    """What HDR or a wide gamut must become in a format that is only looked at, and is shown as sRGB."""
    is_for_viewing = container.is_animation or container.encoders[0] in ("mjpeg", "bmp", "libwebp")
    is_beyond_srgb = source.transfer in HDR_TRANSFERS or source.primaries in WIDE_PRIMARIES
    return ColourSpace(BT709, SRGB_TRANSFER) if is_for_viewing and is_beyond_srgb else None


def _with_square_pixels(picture: PictureFormat) -> PictureFormat:
    """One side grows, so that no detail is lost."""
    aspect = picture.pixel_aspect or 1
    width, height = round(picture.width * max(1, aspect)), round(picture.height / min(1, aspect))
    check_size(width, height, "the picture with square pixels")
    return dataclasses.replace(picture, width=width, height=height, pixel_aspect=None)


def conversion(
    source: PictureFormat, container: Container, name: str, matrices: tuple[int, ...] = (), squares_pixels: bool = False
) -> tuple[PictureFormat, tuple[Filter, ...]]:
    """The picture as it is encoded in the pixel format `name`, and the filters that lead to it."""
    layout = layout_of(name)
    picture = dataclasses.replace(source, layout=layout)
    is_stretched = squares_pixels and source.pixel_aspect not in (None, 1)
    picture = _with_square_pixels(picture) if is_stretched else picture
    if layout.family == "rgb":
        picture = dataclasses.replace(picture, matrix=RGB_MATRIX)
    if container == EXR:  # The filters lead to 16 bits, and the encoder goes on from there.
        picture = dataclasses.replace(picture, transfer=LINEAR_TRANSFER)
        name = name if source.is_linear else dataclasses.replace(layout, depth=16).name
    if (container.holds_images and container != DPX) or (layout.family == "rgb" and source.layout.family != "rgb"):
        picture = dataclasses.replace(picture, range=FULL_RANGE)
    if name.startswith("yuvj"):
        picture = dataclasses.replace(picture, matrix=JPEG_MATRIX, chroma_location="center")
    elif layout.family == "yuv" and source.layout.family != "yuv":
        # y4m has no tag for the matrix, so its reader will guess from the size.
        matrix = UNSPECIFIED if container == Y4M else BT2020 if source.primaries == BT2020 else BT709
        picture = dataclasses.replace(picture, matrix=matrix, range=LIMITED_RANGE, chroma_location="left")
    elif layout.family == "gray" and not picture.range:
        picture = dataclasses.replace(picture, range=FULL_RANGE)
    changes_matrix = bool(matrices) and layout.family == "yuv" and picture.likely_matrix not in matrices
    picture = dataclasses.replace(picture, matrix=matrices[0]) if changes_matrix else picture
    filters: list[Filter] = []
    if name != source.layout.name or picture.full_range != source.full_range or changes_matrix or is_stretched:
        filters = scaling(source, picture, "bgra" if name == "pal8" else name)
    if source.display_matrix and not container.tags_rotation:
        a, b, _, c, d, *_ = source.display_matrix
        turn = _TURNS.get(tuple(round(value / (math.hypot(a, b) or 1)) for value in (a, b, c, d)), [])
        picture = dataclasses.replace(picture, display_matrix=None)
        if turn and turn[0][0] == "transpose":
            aspect = picture.pixel_aspect and 1 / picture.pixel_aspect
            picture = dataclasses.replace(picture, width=picture.height, height=picture.width, pixel_aspect=aspect)
        filters += [*turn, ("format", "bgra" if name == "pal8" else name)]
    return picture, tuple(filters)

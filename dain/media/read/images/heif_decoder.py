"""Decodes one picture of a HEIF file: its tiles, its alpha and its crop. Raises ValueError if that cannot be done."""

import dataclasses

import av
import numpy as np

from dain.cancellation import check_cancelled
from dain.media.ffmpeg import padded_packet
from dain.media.formats.heif import CODECS, GRID, IDENTITY, HeifFile, Item
from dain.media.picture import (
    BT601,
    FULL_RANGE,
    HDR_TRANSFERS,
    LIMITED_RANGE,
    RGB_MATRIX,
    UNSPECIFIED,
    Layout,
    PictureFormat,
)
from dain.media.planes import FilterChain, colour_coding, empty_frame, plane_views, scaling, working_layout
from dain.media.read.video.alpha import unpremultiply
from dain.options import MAX_SIDE

_MATRICES = (0, 1, 4, 5, 6, 7, 9)  # Those that FFmpeg's scaler knows.


def coded_item(file: HeifFile, picture: Item) -> Item:
    """The grid or the single tile that holds the pixels. An identity item only crops or turns another."""
    return file.parts(picture)[0] if picture.type == IDENTITY else picture


def first_tile(file: HeifFile, picture: Item) -> Item:
    item = coded_item(file, picture)
    return file.parts(item)[0] if item.type == GRID else item


def icc_profile(file: HeifFile, picture: Item) -> bytes | None:
    """Some phones give the profile to the tiles alone."""
    return picture.icc_profile or first_tile(file, picture).icc_profile


def decode_sample(file: HeifFile, picture: Item) -> av.VideoFrame:
    """A frame with the picture's layout and colour tags, which takes only one tile."""
    tile = first_tile(file, picture)
    return _assemble(file, picture, [tile], 1, tile.size)[1]


def decode_picture(file: HeifFile, picture: Item) -> av.VideoFrame:
    """As it is stored, so not yet turned upright."""
    coding, frame = _decode_whole(file, picture)
    if alpha := file.alpha_of(picture):
        frame = _with_alpha(coding, frame, *_decode_whole(file, alpha), b"prem" in picture.references)
    left, top, width, height = picture.window
    if (width, height) != (frame.width, frame.height):
        (frame,) = FilterChain(frame, [("crop", f"{width}:{height}:{left}:{top}:exact=1")]).process(frame)
    return frame


def _decode_whole(file: HeifFile, picture: Item) -> tuple[PictureFormat, av.VideoFrame]:
    item = coded_item(file, picture)
    if max(item.size) > MAX_SIDE:
        raise ValueError(f"a part of it is larger than {MAX_SIDE} pixels a side")
    tiles, columns = (file.parts(item), file.columns(item)) if item.type == GRID else ([item], 1)
    return _assemble(file, picture, tiles, columns, item.size)


def _assemble(
    file: HeifFile, picture: Item, tiles: list[Item], columns: int, size: tuple[int, int]
) -> tuple[PictureFormat, av.VideoFrame]:
    """The last row and column of tiles may reach beyond the picture."""
    (width, height), rows = tiles[0].size, len(tiles) // columns
    if not (width * columns >= size[0] > width * (columns - 1) and height * rows >= size[1] > height * (rows - 1)):
        raise ValueError("its tiles do not fit its picture")
    first = _decode_tile(file, tiles[0])
    coding = _coding(file, picture, first, size)
    whole, layout = empty_frame(coding), coding.layout
    for index, tile in enumerate(tiles):
        check_cancelled()
        frame = _decode_tile(file, tile) if index else first
        if frame.format.name != first.format.name or frame.width < width or frame.height < height:
            raise ValueError("its tiles differ from each other")
        row, column = divmod(index, columns)
        for plane, (target, source) in enumerate(
            zip(plane_views(whole, layout), plane_views(frame, layout), strict=True)
        ):
            across, down = layout.chroma_shift if plane else (0, 0)
            place = target[row * height >> down :, column * width >> across :][: len(source), : source.shape[1]]
            place[:] = source[: len(place), : place.shape[1]]
    return coding, whole


def _decode_tile(file: HeifFile, tile: Item) -> av.VideoFrame:
    if tile.type not in CODECS:
        raise ValueError(f"its picture is stored as {tile.type.decode('latin-1')!r}, which cannot be read here")
    decoder, configuration = CODECS[tile.type]
    context = av.Codec(decoder, "r").create("video")
    context.extradata = tile.find(configuration)
    context.options = {"err_detect": "explode", "max_pixels": str(MAX_SIDE**2)}
    frames = [*context.decode(padded_packet(file.data(tile))), *context.decode(None)]
    if not frames:
        raise ValueError("a picture in it does not decode")
    return frames[-1]  # A layered AVIF gets better with each one.


def _coding(file: HeifFile, picture: Item, tile: av.VideoFrame, size: tuple[int, int]) -> PictureFormat:
    """The file's colour codes overrule the video stream's. An ICC profile overrules both, but for the matrix."""
    layout, (matrix, range_) = working_layout(tile.format.name), colour_coding(tile)
    primaries, transfer = tile.color_primaries, tile.color_trc
    if codes := picture.colour_codes or first_tile(file, picture).colour_codes:
        primaries, transfer, stated_matrix, is_full = codes
        matrix, range_ = (
            matrix if stated_matrix == UNSPECIFIED else stated_matrix,
            FULL_RANGE if is_full else LIMITED_RANGE,
        )
    if icc_profile(file, picture) and transfer not in HDR_TRANSFERS:
        primaries = transfer = UNSPECIFIED
    if matrix == RGB_MATRIX and layout.family == "yuv" and layout.chroma_shift == (0, 0):
        layout = dataclasses.replace(layout, family="rgb")
    matrix = RGB_MATRIX if layout.family == "rgb" else BT601 if matrix in (UNSPECIFIED, RGB_MATRIX) else matrix
    if matrix not in _MATRICES:
        raise ValueError(f"its colours are coded with matrix {matrix} of ITU-T H.273, which cannot be read here")
    return PictureFormat(*size, layout, matrix, range_ or LIMITED_RANGE, primaries, transfer)


def _with_alpha(
    coding: PictureFormat, frame: av.VideoFrame, alpha: PictureFormat, opacity: av.VideoFrame, is_premultiplied: bool
) -> av.VideoFrame:
    depth = 8 if coding.layout.depth == 8 else 16
    joined = dataclasses.replace(coding, layout=Layout("rgb", depth, alpha=True), matrix=RGB_MATRIX, range=FULL_RANGE)
    grey = dataclasses.replace(joined, layout=Layout("gray", depth))
    (frame,) = FilterChain(frame, scaling(coding, joined, joined.layout.name)).process(frame)
    (opacity,) = FilterChain(opacity, scaling(alpha, grey, grey.layout.name)).process(opacity)
    planes = plane_views(frame, joined.layout)
    np.copyto(planes[3], plane_views(opacity, grey.layout)[0])
    if is_premultiplied:
        unpremultiply(planes, depth)
    return frame

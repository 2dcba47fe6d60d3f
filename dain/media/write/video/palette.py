"""Gives each frame of a GIF a palette of its own, which needs no second pass.

The time to choose and apply a palette goes by the number of different colours, and a frame of video has hundreds of
thousands. So the pixels are first sorted into cells of similar colours, and all else works on one colour for each cell.
"""

import functools
import math

import av
import cv2
import numpy as np
from PIL import Image

from dain.media.planes import FilterChain

_WORD = np.dtype("<u4")  # A pixel of bgra.
_COLOUR, _HALF_OPAQUE = 0xFFFFFF, 0x80000000
_TRANSPARENT = 255  # The last entry. The encoder also uses it for what has not changed.
_CELLS = 64**3  # A cell is four levels wide in each channel.
_COARSE_CELL = 0o747474  # The bits that 64 neighbouring cells share.
_BAYER = np.array([[0, 2], [3, 1]], np.uint8)  # Ordered dither does not crawl where nothing moves.
_SAMPLES, _VOTES = 2**15, 2**12
_UNSAMPLED_WEIGHT = 0.1  # In samples. It gives the smallest detail a say.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# Distances are compared in YCbCr. The columns are for blue, green and red.
_YCBCR = np.array([[0.114, 0.587, 0.299], [0.5, -0.331, -0.169], [-0.081, -0.419, 0.5]], np.float32)
# BLAS starts no threads for so few rows. With several blocks in a call, threads wait less for the interpreter.
_BLOCK_ROWS, _BLOCKS_AT_ONCE = 256, 4


def with_palette(frame: av.VideoFrame) -> av.VideoFrame:
    """From bgra to pal8. A picture whose colours fit the palette keeps them exactly."""
    given = frame.to_ndarray().view(_WORD)[..., 0]
    pixels, is_clear = given & _COLOUR, given < _HALF_OPAQUE
    if has_alpha := is_clear.any():  # What cannot be seen must take no entries.
        pixels[is_clear] = pixels.flat[is_clear.argmin()]
    counted = Image.fromarray(_bytes(pixels)).getcolors(_TRANSPARENT)
    entries, colours = _exact(pixels, [colour for _, colour in counted]) if counted else _approximate(pixels, is_clear)
    if has_alpha:
        entries[is_clear] = _TRANSPARENT
    palette = np.zeros((_TRANSPARENT + 1, 4), np.uint8)  # PyAV takes it as ARGB.
    palette[:_TRANSPARENT, 0], palette[: len(colours), 1:] = 255, colours[:, 2::-1]
    return av.VideoFrame.from_ndarray((entries, palette), "pal8")


def _bytes(words: np.ndarray) -> np.ndarray:
    return words[..., None].view(np.uint8)


def _exact(pixels: np.ndarray, listed: list) -> tuple[np.ndarray, np.ndarray]:
    colours, table = np.array(sorted(listed), np.uint8), np.zeros(_COLOUR + 1, np.uint8)
    table[colours.view(_WORD)[:, 0]] = np.arange(len(colours))
    return table.take(pixels), colours


def _approximate(pixels: np.ndarray, is_clear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dither, sample = _dither_and_sample(*pixels.shape)
    cells = _cell_numbers(cv2.add(_bytes(pixels), dither).view(_WORD)[..., 0])
    is_used = np.zeros(_CELLS, bool)
    is_used[cells] = True
    used, place_of_cell = np.flatnonzero(is_used), np.empty(_CELLS, np.int32)
    place_of_cell[used] = own_places = np.arange(len(used))
    sample = sample[~is_clear.take(sample)]
    # A cell stands for the mean of its sampled pixels, so that a flat area keeps its colour and gets no dither. Its
    # own colour counts as one more.
    members = np.concatenate([pixels.take(sample), _cell_colours(used)])
    places = np.concatenate([place_of_cell.take(cells.take(sample)), own_places])
    colours, weights = _means(_bytes(members), places, np.ones(len(places)))
    weights -= 1 - _UNSAMPLED_WEIGHT
    table = np.empty(_CELLS, np.uint8)
    table[used] = nearest = _nearest(colours, _median_cut(colours, weights, used))
    return table.take(cells), _means(colours, nearest, weights)[0].round().astype(np.uint8)


def _cell_numbers(pixels: np.ndarray) -> np.ndarray:
    """The upper six bits of each channel, side by side."""
    return ((pixels >> 2) & 0x3F | (pixels >> 4) & 0xFC0 | (pixels >> 6) & 0x3F000).astype(np.intp)


def _cell_colours(cells: np.ndarray) -> np.ndarray:
    return ((cells & 0x3F) << 2 | (cells & 0xFC0) << 4 | (cells & 0x3F000) << 6).astype(_WORD)


@functools.lru_cache(1)
def _dither_and_sample(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The sampled pixels are spread evenly, and line up with neither the rows nor the dither."""
    dither = np.tile(_BAYER[..., None], (height // 2 + 1, width // 2 + 1, 4))[:height, :width].copy()
    return dither, np.sort((np.arange(_SAMPLES) * _GOLDEN_RATIO % 1 * height * width).astype(np.intp))


def _means(colours: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean colour, and its weight."""
    totals = np.bincount(groups, weights)
    sums = np.stack([np.bincount(groups, weights * colours[:, channel]) for channel in range(3)], axis=1)
    return sums / np.where(totals, totals, 1)[:, None], totals


def _median_cut(colours: np.ndarray, weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """FFmpeg's palette for some of the colours: the common ones by their weights, and one of each coarse cell."""
    ends = np.cumsum(weights)
    common = np.searchsorted(ends, (np.arange(_VOTES) + 0.5) * ends[-1] / _VOTES)
    coarse, places, last_in_coarse = cells & _COARSE_CELL, np.arange(len(cells)), np.empty(_CELLS, np.int32)
    last_in_coarse[coarse] = places
    voters = colours[np.concatenate([common, places[last_in_coarse.take(coarse) == places]])]
    strip = av.VideoFrame.from_ndarray(cv2.cvtColor(voters[None].round().astype(np.uint8), cv2.COLOR_BGR2BGRA), "bgra")
    (palette,) = FilterChain(strip, [("palettegen", "stats_mode=single")], threads=1).process(strip)
    return palette.to_ndarray().reshape(-1, 4)[:_TRANSPARENT, :3]


def _nearest(colours: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """For each colour, the entry with the least |entry|² - 2 entry·colour."""
    entries = palette @ _YCBCR.T
    factors = np.vstack([-2 * entries.T, np.square(entries).sum(axis=1)])
    calls = math.ceil(len(colours) / (_BLOCKS_AT_ONCE * _BLOCK_ROWS))
    points = np.ones((calls, _BLOCKS_AT_ONCE, _BLOCK_ROWS, 4), np.float32)
    points.reshape(-1, 4)[: len(colours), :3] = cv2.transform(colours[None], _YCBCR)[0]
    return np.ravel([(blocks @ factors).argmin(axis=-1) for blocks in points])[: len(colours)]

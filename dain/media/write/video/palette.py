"""Gives each frame of a GIF a palette of its own, which needs no second pass.

The time to choose and apply a palette goes by the number of different colours, and a frame of video has hundreds of
thousands. So the pixels are first sorted into cells of similar colours, and all else works on one colour for each cell.
"""

import functools

import av
import cv2
import numpy as np
from PIL import Image

from dain.media.planes import FilterChain

_WORD = np.dtype("<u4")  # A pixel of bgra.
_COLOUR, _HALF_OPAQUE = 0xFFFFFF, 0x80000000
_TRANSPARENT = 255  # The last entry. The encoder also uses it for what has not changed.
_CELL_BITS, _CELL = 2, 0x3F3F3F  # A cell is four levels wide in each channel.
_COARSE_CELL = 0x3C3C3C  # The bits that 64 neighbouring cells share.
_BAYER = np.array([[0, 2], [3, 1]], np.uint8)  # Ordered dither does not crawl where nothing moves.
_SAMPLES, _VOTES = 2**15, 2**12
_UNSAMPLED_WEIGHT = 0.1  # In samples. It gives the smallest detail a say.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# Distances are compared in YCbCr. The columns are for blue, green and red.
_YCBCR = np.array([[0.114, 0.587, 0.299], [0.5, -0.331, -0.169], [-0.081, -0.419, 0.5]], np.float32)
_ROWS_AT_ONCE = 256  # BLAS starts no threads for so few.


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
    return av.VideoFrame.from_ndarray((entries, palette), "pal8")  # type: ignore[arg-type]


def _bytes(words: np.ndarray) -> np.ndarray:
    return words[..., None].view(np.uint8)


def _exact(pixels: np.ndarray, listed: list) -> tuple[np.ndarray, np.ndarray]:
    colours, table = np.array(sorted(listed), np.uint8), np.zeros(_COLOUR + 1, np.uint8)
    table[colours.view(_WORD)[:, 0]] = np.arange(len(colours))
    return table.take(pixels), colours


def _approximate(pixels: np.ndarray, is_clear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dither, sample = _dither_and_sample(*pixels.shape)
    dithered = cv2.add(_bytes(pixels), dither).view(_WORD)[..., 0]
    cells = np.bitwise_and(dithered >> _CELL_BITS, _CELL, dtype=np.intp)
    table = np.zeros(_CELL + 1, np.uint8)
    table[cells] = 1
    used = np.flatnonzero(table.view(bool))
    sample = sample[~is_clear.take(sample)]
    sample = sample[cells.take(sample).argsort()]  # Searching is quicker in order.
    # A cell stands for the mean of its sampled pixels, so that a flat area keeps its colour and gets no dither. Its
    # own colour counts as one more.
    members = np.concatenate([pixels.take(sample), (used << _CELL_BITS).astype(_WORD)])
    places = np.concatenate([np.searchsorted(used, cells.take(sample)), np.arange(len(used))])
    colours, weights = _means(_bytes(members), places, np.ones(len(places)))
    weights -= 1 - _UNSAMPLED_WEIGHT
    table[used] = nearest = _nearest(colours, _median_cut(colours, weights, used))
    return table.take(cells), _means(colours, nearest, weights)[0].round().astype(np.uint8)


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
    voters = colours[np.concatenate([common, np.unique(cells & _COARSE_CELL, return_index=True)[1]])]
    strip = av.VideoFrame.from_ndarray(cv2.cvtColor(voters[None].round().astype(np.uint8), cv2.COLOR_BGR2BGRA), "bgra")
    (palette,) = FilterChain(strip, [("palettegen", "stats_mode=single")], threads=1).process(strip)
    return palette.to_ndarray().reshape(-1, 4)[:_TRANSPARENT, :3]


def _nearest(colours: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """For each colour, the entry with the least |entry|² - 2 entry·colour."""
    entries = palette @ _YCBCR.T
    factors = np.vstack([-2 * entries.T, np.square(entries).sum(axis=1)])
    points = np.ones((len(colours), 4), np.float32)
    points[:, :3] = cv2.transform(colours[None], _YCBCR)[0]
    rows = range(0, len(points), _ROWS_AT_ONCE)
    return np.concatenate([(points[row : row + _ROWS_AT_ONCE] @ factors).argmin(axis=1) for row in rows])

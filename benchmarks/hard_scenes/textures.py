"""Pictures of any size, put together from a folder of images or from generated ones."""

import functools
from pathlib import Path

import cv2
import numpy as np

Frame = np.ndarray  # uint8 (H,W,3) RGB

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
_GENERATED_COUNT, _GENERATED_SIDE = 32, 384


class Textures:
    def __init__(self, folder: Path | None) -> None:
        self._paths = sorted(path for path in folder.glob("*") if path.suffix.lower() in _SUFFIXES) if folder else []
        if folder and not self._paths:
            raise ValueError(f"{folder} holds no JPEG, PNG or WebP images")

    def collage(self, width: int, height: int, enlargement: float, random: np.random.Generator) -> Frame:
        """Rows of random pictures. Repeating or mirroring one picture would give motion a second answer."""
        small = np.empty((int(height / enlargement) + 1, int(width / enlargement) + 1, 3), np.uint8)
        top = 0
        while top < len(small):
            left, bottom = 0, len(small)
            while left < small.shape[1]:
                piece = self._piece(len(small) - top, small.shape[1] - left, random)
                small[top : top + len(piece), left : left + piece.shape[1]] = piece
                left, bottom = left + piece.shape[1], min(bottom, top + len(piece))
            top = bottom
        return cv2.resize(small, (width, height), interpolation=cv2.INTER_CUBIC)

    def _piece(self, most_rows: int, most_columns: int, random: np.random.Generator) -> Frame:
        """The busier of two, since a plain ground makes most scenes easy."""
        return max((self._crop(most_rows, most_columns, random) for _ in range(2)), key=_busyness)

    def _crop(self, most_rows: int, most_columns: int, random: np.random.Generator) -> Frame:
        index = int(random.integers(len(self._paths) or _GENERATED_COUNT))
        picture = _read(self._paths[index]) if self._paths else _dead_leaves(index)
        top = random.integers(max(len(picture) - most_rows, 0) + 1)
        left = random.integers(max(picture.shape[1] - most_columns, 0) + 1)
        return picture[top : top + most_rows, left : left + most_columns]


def _busyness(picture: Frame) -> float:
    return float(np.abs(cv2.Laplacian(picture[::2, ::2, 1], cv2.CV_16S)).mean())


@functools.lru_cache(256)
def _read(path: Path) -> Frame:
    picture = cv2.imread(str(path))
    if picture is None:
        raise ValueError(f"cannot read {path}")
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


@functools.cache
def _dead_leaves(seed: int) -> Frame:
    """Overlapping ellipses of all sizes, under a little grain: a common model of photographs."""
    random, side = np.random.default_rng(seed), _GENERATED_SIDE
    tint = random.uniform(70, 150, 3)
    picture = np.full((side, side, 3), tint, np.uint8)
    for radius in np.sort(100 * np.arange(1, 1500) ** -0.5)[::-1]:
        centre, axes = random.integers(side, size=2), np.ceil(radius * random.uniform(0.4, 1, 2)).astype(int)
        colour = tint + random.normal(0, 35) + random.normal(0, 15, 3)
        cv2.ellipse(picture, centre.tolist(), axes.tolist(), random.uniform(0, 180), 0, 360, colour.tolist(), -1)
    grainy = picture + random.normal(0, 8, (side, side, 1)).astype(np.float32)
    return cv2.GaussianBlur(grainy, (0, 0), 0.8).clip(0, 255).astype(np.uint8)

"""The picture that --still-mask names."""

import hashlib
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from .errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Mask:
    """`white` is a bool (H,W) array. It travels with the job, so workers need not see the file."""

    white: np.ndarray
    path: Path | None = None

    def __repr__(self) -> str:
        """Equal masks read alike, which is how a job knows its own."""
        height, width = self.white.shape
        return f"{width}x{height} {hashlib.sha256(np.packbits(self.white).tobytes()).hexdigest()[:16]}"


def read_mask(value: str | os.PathLike[str] | np.ndarray, flag: str) -> Mask:
    """White is whatever is more than half as bright as can be, when seen over black."""
    if isinstance(value, np.ndarray):
        if value.ndim != 2 or not value.size or value.dtype not in (bool, np.uint8):
            raise InputError(f"{flag} must be an image file, or an (H,W) array of bool or uint8")
        return Mask(value.copy() if value.dtype == bool else value > 127)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(value) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16"):
                return Mask(np.asarray(image) > 32767, Path(value))
            grey, alpha = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA"), np.uint16), 2, 0)
            return Mask(grey * alpha > 255 * 127, Path(value))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is not an image that can be read"
        raise InputError(f"cannot read {flag} {value}: {cause}") from error

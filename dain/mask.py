"""The picture that --still-mask names."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from .errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

MAX_PIXELS = 178_000_000  # About what Pillow opens.

MaskOption: TypeAlias = "str | os.PathLike[str] | np.ndarray | Tensor | Image.Image"


@dataclass(frozen=True, eq=False)
class Mask:
    """`white` is a bool (H,W) array. It travels with the job, so workers need not see the file."""

    white: np.ndarray
    path: Path | None = None


def read_mask(value: MaskOption, flag: str) -> Mask:
    """Reads a mask from a path, an image or an array. A pixel is white if, over black, it is more than half bright."""
    if isinstance(value, Image.Image):
        return Mask(_white_of_image(value, flag))
    if not isinstance(value, str | os.PathLike):
        return Mask(_white_of_array(value, flag))
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(value) as image:
            return Mask(_white_of_image(image, flag), Path(value))
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is not an image that can be read"
        raise InputError(f"cannot read {flag} {value}: {cause}") from error


def _white_of_image(stored: Image.Image, flag: str) -> np.ndarray:
    _check_size(*stored.size, flag)
    image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16"):
        return np.asarray(image) > 32767
    grey, alpha = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA"), np.uint16), 2, 0)
    return grey * alpha > 255 * 127


def _white_of_array(value: Any, flag: str) -> np.ndarray:
    if hasattr(value, "detach"):  # A tensor. NumPy has no bfloat16.
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    if isinstance(value, np.ndarray) and value.ndim == 3 and 1 in value.shape[::2]:
        value = value[..., 0] if value.shape[2] == 1 else value[0]
    if not (isinstance(value, np.ndarray) and value.ndim == 2 and value.size and value.dtype.kind in "biuf"):
        raise InputError(f"{flag} must be an image, or an (H,W) array or tensor")
    _check_size(value.shape[1], value.shape[0], flag)
    low, high = float(value.min()), float(value.max())
    if low >= 0 and high <= 1:
        return value > 0.5
    if value.dtype.kind != "u" or value.itemsize > 2:
        raise InputError(f"{flag} of {value.dtype} must hold values in 0..1, but spans {low:g} to {high:g}")
    return value > np.iinfo(value.dtype).max // 2


def _check_size(width: int, height: int, flag: str) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{flag} is {width}x{height}, and the limit is {MAX_PIXELS:,} pixels; it may be smaller than the video"
        )

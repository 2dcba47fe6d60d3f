"""The kinds of picture that `interpolate_frames` takes, and gives back."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image

from dain.errors import InputError

Pixels = np.ndarray | torch.Tensor | Image.Image

_PLAIN_MODES = ("L", "I;16", "F", "RGB", "RGBA")


def as_array(pixels: Pixels, index: int) -> np.ndarray:
    if isinstance(pixels, np.ndarray):
        return pixels
    if isinstance(pixels, torch.Tensor):
        on_host = pixels.detach().cpu()
        return (on_host.float() if on_host.dtype in (torch.float16, torch.bfloat16) else on_host).numpy()
    if isinstance(pixels, Image.Image):
        if pixels.mode.startswith("I") and pixels.mode != "I;16":
            raise InputError(f"frame {index} is an image of mode {pixels.mode}; convert it to I;16")
        # Colours between those of a palette need RGB.
        mode = pixels.mode if pixels.mode in _PLAIN_MODES else "RGBA" if pixels.has_transparency_data else "RGB"
        return np.asarray(pixels.convert(mode))
    raise TypeError(f"frame {index} must be a NumPy array, a tensor or a PIL image, not {type(pixels).__name__}")


def converter_to(example: Pixels) -> Callable[[np.ndarray], Pixels]:
    """From an array to the example's kind, with a tensor's type and device."""
    if isinstance(example, torch.Tensor):
        device, dtype = example.device, example.dtype
        return lambda array: torch.from_numpy(array).to(dtype).to(device)
    return Image.fromarray if isinstance(example, Image.Image) else lambda array: array

"""The types of frame that `interpolate_frames` takes and returns, and their conversion to and from planes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dain.errors import InputError
from dain.media.picture import Layout, PictureFormat
from dain.options import check_size
from dain.pipeline.footage import Planes
from dain.pipeline.tensors import SAMPLE_TYPES, TensorPlanes

Pixels = np.ndarray | Tensor | Image.Image

CHANNEL_COUNTS = (1, 3, 4)
_PLAIN_MODES = ("L", "I;16", "F", "RGB", "RGBA")
_TYPES = ("uint8", "uint16", "float32")  # Other floats are converted to float32, and back.
# Sharp resizing and VAEs overshoot 0..1 a little. Anything further out is on another scale, such as -1..1.
_MAX_OVERSHOOT = 0.25


class FrameType(NamedTuple):
    """Converts one type of frame to planes and back. Both ways copy, because a decoder may reuse its frame."""

    split: Callable[[Pixels, int], Any]  # From a frame and its number to its planes.
    join: Callable[[Any], Pixels]
    planes: type[Planes] = Planes


def gpu_of(pixels: Pixels) -> torch.device | None:
    return pixels.device if isinstance(pixels, Tensor) and not pixels.is_cpu else None


def frame_type_of(example: Pixels, channels_first: bool | None, on_host: bool) -> FrameType:
    """The conversions for frames like this one. With `on_host`, tensors become arrays, for steps that need those."""
    shape: Sequence[int] = getattr(example, "shape", ())
    if channels_first is None:
        channels_first = len(shape) == 3 and shape[0] in CHANNEL_COUNTS and shape[2] not in CHANNEL_COUNTS
    channels_first = channels_first and len(shape) >= 3  # PIL's images, and grey ones, have no such axis.
    axis = 0 if channels_first else 2 if len(shape) >= 3 else None
    plain, has_overshoot = _unclipped_type_of(example, axis, on_host), False

    def split(pixels: Pixels, index: int) -> Any:
        nonlocal has_overshoot
        planes = plain.split(_channels_to_end(pixels, index) if channels_first else pixels, index)
        has_overshoot |= _overshoots(planes, index)
        return planes

    def join(planes: Any) -> Pixels:
        if has_overshoot:  # New frames lie in 0..1. A source frame that kept its overshoot would flicker against them.
            planes = planes.clip(0, 1) if isinstance(planes, Tensor) else [plane.clip(0, 1) for plane in planes]
        return plain.join(planes)

    return plain._replace(split=split, join=join)


def _channels_to_end(pixels: Any, index: int) -> Pixels:
    shape = tuple(getattr(pixels, "shape", ()))
    if len(shape) != 3 or shape[0] not in CHANNEL_COUNTS:
        raise InputError(f"frame {index} must be (1,H,W), (3,H,W) or (4,H,W), not {shape or type(pixels).__name__}")
    return pixels.permute(1, 2, 0) if isinstance(pixels, Tensor) else pixels.transpose(1, 2, 0)


def _unclipped_type_of(example: Pixels, axis: int | None, on_host: bool) -> FrameType:
    """`axis` is where the results have their channels. With None, they have such an axis only if they need one."""
    join = functools.partial(_join_array, axis)
    if isinstance(example, Image.Image):
        return FrameType(_split_array, lambda planes: Image.fromarray(join(planes)))
    if isinstance(example, np.ndarray) and example.dtype.kind == "f":
        array_type = example.dtype.name
        return FrameType(_split_array, lambda planes: join(planes).astype(array_type, copy=False))
    if not isinstance(example, Tensor):
        return FrameType(_split_array, join)
    device, dtype = example.device, example.dtype
    if on_host:
        return FrameType(_split_array, lambda planes: torch.from_numpy(join(planes)).to(dtype).to(device))
    return FrameType(
        functools.partial(_split_tensor, device), functools.partial(_join_tensor, axis, device, dtype), TensorPlanes
    )


def format_of(planes: Any) -> PictureFormat:
    first = planes[0]
    height, width = first.shape
    family: Literal["gray", "rgb"] = "gray" if len(planes) == 1 else "rgb"
    return PictureFormat(width, height, Layout(family, 8 * first.itemsize, alpha=len(planes) == 4))


def _check(pixels: np.ndarray | Tensor, index: int) -> None:
    name = pixels.dtype.name if isinstance(pixels, np.ndarray) else str(pixels.dtype).removeprefix("torch.")
    shape = tuple(pixels.shape)
    if name not in _TYPES:
        raise InputError(f"frame {index} must hold uint8, uint16 or floats, not {name}")
    if 0 in shape or len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"frame {index} must be (H,W), (H,W,1), (H,W,3) or (H,W,4), not {shape}")
    check_size(shape[1], shape[0], f"frame {index}")


def _overshoots(planes: Any, index: int) -> bool:
    if isinstance(planes, Tensor) and planes.is_floating_point():
        low, high = torch.stack(planes.aminmax()).tolist()
    elif planes[0].itemsize == 4:
        low, high = np.min([plane.min() for plane in planes]), np.max([plane.max() for plane in planes])
    else:
        return False
    if not -_MAX_OVERSHOOT <= low <= high <= 1 + _MAX_OVERSHOOT:
        raise InputError(f"frame {index} must hold floats in 0..1, but spans {low:g} to {high:g}; scale or clip it")
    return bool(low < 0 or high > 1)


def _as_array(pixels: Pixels, index: int) -> np.ndarray:
    if isinstance(pixels, np.ndarray):
        return pixels.astype(np.float32, copy=False) if pixels.dtype.kind == "f" else pixels
    if isinstance(pixels, Tensor):
        on_host = pixels.detach().cpu()
        return (on_host.float() if on_host.is_floating_point() else on_host).numpy()
    if isinstance(pixels, Image.Image):
        if pixels.mode.startswith("I") and pixels.mode != "I;16":
            raise InputError(f"frame {index} is an image of mode {pixels.mode}; convert it to I;16")
        # Colours between those of a palette need RGB.
        mode = pixels.mode if pixels.mode in _PLAIN_MODES else "RGBA" if pixels.has_transparency_data else "RGB"
        return np.asarray(pixels.convert(mode))
    raise TypeError(f"frame {index} must be a NumPy array, a tensor or a PIL image, not {type(pixels).__name__}")


def _split_array(given: Pixels, index: int) -> list[np.ndarray]:
    pixels = _as_array(given, index)
    _check(pixels, index)
    pixels = np.atleast_3d(pixels)
    if pixels.flags.c_contiguous and pixels.dtype.isnative:  # Several times as fast as NumPy's strided copies.
        channels = list(cv2.split(pixels))
    else:
        channels = [channel.astype(pixels.dtype.name, order="C") for channel in pixels.transpose(2, 0, 1)]
    return [*channels[1:3], *channels[:1], *channels[3:]]  # From RGBA to GBRA.


def _join_array(axis: int | None, planes: Sequence[np.ndarray]) -> np.ndarray:
    if len(planes) == 1:
        return planes[0].copy() if axis is None else np.stack(planes, axis)
    channels = [*planes[2:3], *planes[:2], *planes[3:]]
    return np.stack(channels) if axis == 0 else cv2.merge(channels)


def _split_tensor(device: torch.device, given: Pixels, index: int) -> Tensor:
    pixels = given.detach() if isinstance(given, Tensor) else torch.from_numpy(_as_array(given, index).copy())
    pixels = pixels.to(device, torch.float32 if pixels.is_floating_point() else pixels.dtype)
    _check(pixels, index)
    channels = torch.atleast_3d(pixels).view(SAMPLE_TYPES[pixels.itemsize]).unbind(2)
    return torch.stack([*channels[1:3], *channels[:1], *channels[3:]]).contiguous()


def _join_tensor(axis: int | None, device: torch.device, dtype: torch.dtype, planes: Tensor) -> Tensor:
    channels = planes.unbind()
    if axis is None and len(channels) == 1:
        pixels = channels[0].clone()
    else:
        pixels = torch.stack([*channels[2:3], *channels[:2], *channels[3:]], 2 if axis is None else axis)
    return (pixels.view(dtype) if dtype == torch.uint16 else pixels.to(dtype)).to(device)

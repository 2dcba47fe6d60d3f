"""Finds the frames in what a video generator returns. The forms are those of diffusers' pipelines."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from dain.errors import InputError

from .frame_types import CHANNEL_COUNTS

_VIDEO_FIELDS, _SOUND_FIELDS = ("frames", "video", "videos", "images"), ("audio", "sound")


class Clip(NamedTuple):
    frames: Iterable[Any]
    has_sound: bool = False

    @property
    def is_in_memory(self) -> bool:
        """Then it has a length, and can be read again."""
        return isinstance(self.frames, np.ndarray | Tensor | list | tuple)


def find_clip(given: Any, channels_first: bool | None) -> Clip:
    """Takes an output object apart, and a batch of one video. It reads nothing from an iterator."""
    sound = None
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        if (video := _field(given, _VIDEO_FIELDS)) is None:
            raise TypeError(f"expected frames, or a pipeline's output that has them, not {type(given).__name__}")
        given, sound = video, _field(given, _SOUND_FIELDS)
    elif isinstance(given, tuple) and len(given) > 1 and _holds_frames(given[0]) and not _holds_frames(given[1]):
        given, sound = given[:2]  # With return_dict=False.
    while _is_batch(given):
        _check_batch(given)
        given = given[0]
    is_array = isinstance(given, np.ndarray | Tensor)
    if is_array and given.ndim == 3 and (channels_first or given.shape[2] in (3, 4)):
        axes = "(B,C,H,W)" if channels_first else "(B,H,W,C)"
        raise InputError(f"frames must be a {axes} batch, but {tuple(given.shape)} is a single picture")
    return Clip(given, sound is not None)


def _field(output: Any, names: tuple[str, ...]) -> Any:
    values = (output.get(name) if isinstance(output, Mapping) else getattr(output, name, None) for name in names)
    return next((value for value in values if value is not None), None)


def _is_picture(value: Any) -> bool:
    if isinstance(value, np.ndarray | Tensor):
        return value.ndim >= 2 and max(value.shape) > 1  # A single number is a frame's time.
    return isinstance(value, Image.Image)


def _holds_frames(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and (_is_picture(value[0]) or _holds_frames(value[0]))
    return isinstance(value, np.ndarray | Tensor) and value.ndim >= 4


def _is_batch(value: Any) -> bool:
    """Of videos, and not of frames."""
    if isinstance(value, list | tuple):
        return bool(value) and _holds_frames(value[0])
    return isinstance(value, np.ndarray | Tensor) and value.ndim == 5


def _check_batch(batch: Any) -> None:
    if isinstance(batch, np.ndarray | Tensor) and not {batch.shape[2], batch.shape[4]} & set(CHANNEL_COUNTS):
        shape = tuple(batch.shape)
        raise InputError(f"a batch must be (1,F,H,W,C) or (1,F,C,H,W), not {shape}; latents must be decoded first")
    if len(batch) != 1:
        raise InputError(f"this is a batch of {len(batch)} videos; give one at a time, such as frames[0]")

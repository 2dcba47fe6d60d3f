"""Tells frames from names, where either may be a job's input."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dain.errors import InputError

from .inputs import Inputs, Name

if TYPE_CHECKING:
    import torch

    from dain.pipeline.arrays.clips import Clip


@dataclass(frozen=True)
class GivenFrames:
    clip: "Clip"
    first: Any  # The clip still begins with it.
    channels_first: bool | None
    gpu: "torch.device | None"  # Where the frames lie.

    inputs = Inputs("pipe", "the frames", None, [])  # Like a pipe, they have no file, and their job cannot resume.


def names_or_frames(given: Any, channels_first: bool | None) -> Name | Sequence[Name] | GivenFrames:
    """Takes the first item of an iterator, to see what it holds."""
    if isinstance(given, str | os.PathLike):
        return given
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        opening, given = _peek(given)
        if not opening or isinstance(opening[0], str | os.PathLike):
            return list(given)
    # Here, because they import torch, which a mistyped name should not have to wait for.
    from dain.pipeline.arrays.clips import find_clip
    from dain.pipeline.arrays.frame_types import gpu_of
    from dain.pipeline.arrays.reading import pixels_of

    clip = find_clip(given, channels_first)
    opening, frames = _peek(clip.frames)
    if not opening:
        raise InputError("the input holds no frames")
    return GivenFrames(clip._replace(frames=frames), opening[0], channels_first, gpu_of(pixels_of(opening[0])))


def _peek(items: Iterable[Any]) -> tuple[list[Any], Iterable[Any]]:
    """The first item if there is one, and all the items. Only a list or an array is read from its start again."""
    rest: Iterator[Any] = iter(items)
    opening = list(itertools.islice(rest, 1))
    is_whole = isinstance(items, list | tuple) or hasattr(items, "shape")
    return opening, items if is_whole else itertools.chain(opening, rest)

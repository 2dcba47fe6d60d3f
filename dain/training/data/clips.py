"""Runs of frames on disk, and the triplets in them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from dain.analysis import cuts, thumbnails
from dain.errors import InputError

Frame = NDArray[np.uint8]  # (H,W,3) RGB


@dataclass(frozen=True)
class Clip:
    """Frames `start` up to `stop` of a video, or of the `images` in a folder."""

    path: Path
    start: int
    stop: int
    width: int
    height: int
    group: Path  # Clips that share a group are related, so they stay on one side of a validation split.
    images: tuple[str, ...] = ()

    @property
    def frames(self) -> int:
        return self.stop - self.start

    @property
    def frame_bytes(self) -> int:
        return 3 * self.width * self.height

    @property
    def is_triplet(self) -> bool:
        return len(self.images) == 3

    def pieces(self, most_frames: int, overlap: int = 2) -> Iterator["Clip"]:
        """Shorter clips that overlap, so that no triplet is lost."""
        for start in range(self.start, self.stop - overlap, most_frames - overlap):
            yield replace(self, start=start, stop=min(start + most_frames, self.stop))


class Triplet(NamedTuple):
    name: str
    first: Frame
    middle: Frame
    last: Frame
    t: float = 0.5  # Where `middle` lies between the other two.


class Shot(NamedTuple):
    """Frames with no cut or repeat among them, and their places in the source."""

    numbers: list[int]
    frames: list[Frame]


def read_image(path: Path, holder: str = "triplet") -> Frame:
    try:
        content = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"broken {holder} {path.parent}: cannot read {path.name} ({error.strerror})") from error
    image = cv2.imdecode(content, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION) if content.size else None
    if image is None:
        raise InputError(f"broken {holder} {path.parent}: {path.name} is damaged, or is not an image")
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8)


def read_frames(clip: Clip) -> list[Frame]:
    if not clip.images:
        from .videos import open_video  # Here, because images need no PyAV.

        return open_video(clip.path).frames(clip.start, clip.stop)
    frames = []
    for name in clip.images[clip.start : clip.stop]:
        frames.append(read_image(clip.path / name))
        height, width = frames[-1].shape[:2]
        if (width, height) != (clip.width, clip.height):
            raise InputError(
                f"broken triplet {clip.path}: {name} is {width}x{height}, "
                f"but {clip.images[0]} is {clip.width}x{clip.height}"
            )
    return frames


def read_shots(clip: Clip) -> list[Shot]:
    """Splits a clip at its cuts and drops its repeated frames. A ready-made triplet is taken as it is."""
    frames = read_frames(clip)
    if clip.is_triplet:
        return [Shot([0, 1, 2], frames)]
    shots: list[Shot] = []
    previous, small = None, list(map(thumbnails.thumbnail, frames))
    pairs = list(itertools.pairwise(small))
    for index, (frame, thumbnail) in enumerate(zip(frames, small, strict=True)):
        if previous is not None and thumbnails.is_repeat(previous, thumbnail):
            continue
        beside = (pairs[other] for other in (index - 2, index) if 0 <= other < len(pairs))
        if previous is None or cuts.judge(previous, thumbnail).is_cut(beside):
            shots.append(Shot([], []))
        shots[-1].numbers.append(clip.start + index)
        shots[-1].frames.append(frame)
        previous = thumbnail
    return [shot for shot in shots if len(shot.frames) >= 3]


def read_triplets(clip: Clip, factor: int = 2) -> Iterator[Triplet]:
    """Every two frames of a shot that are `factor` apart, with each frame between them in turn."""
    for numbers, frames in itertools.chain.from_iterable(map(read_shots, clip.pieces(48, overlap=factor))):
        for first, step in itertools.product(range(len(frames) - factor), range(1, factor)):
            name = str(clip.path) if clip.is_triplet else f"{clip.path} frame {numbers[first + step]}"
            yield Triplet(name, frames[first], frames[first + step], frames[first + factor], step / factor)


def read_all_triplets(clips: Iterable[Clip], factor: int = 2) -> Iterator[Triplet]:
    return (triplet for clip in clips for triplet in read_triplets(clip, factor))

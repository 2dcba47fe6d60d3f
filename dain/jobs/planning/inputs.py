"""What the names that a user gave stand for: one video, a pipe, a sequence of images, or a batch."""

import fnmatch
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dain.errors import InputError
from dain.media.formats import heif, motion_photo
from dain.media.naming import (
    HEIF_SUFFIXES,
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    NumberedName,
    is_film,
    is_image,
    is_still,
    natural_key,
    visible_files,
)
from dain.options import check_file_count

Name = str | os.PathLike[str]


@dataclass(frozen=True)
class Inputs:
    """`files` is empty for standard input. `path` is what a default output is named after."""

    kind: Literal["video", "pipe", "images", "batch"]
    name: str
    path: Path | None
    files: list[Path]


def listed_names(given: Name | Sequence[Name]) -> list[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(name) for name in given]


def find_inputs(given: Name | Sequence[Name]) -> Inputs:
    names = listed_names(given)
    if not names or "" in names:
        raise InputError("name an input")
    if "-" in names:
        if len(names) > 1:
            raise InputError("standard input cannot be one of several inputs")
        return Inputs("pipe", "standard input", None, [])
    try:
        return _classify(names)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error


def _classify(names: list[str]) -> Inputs:
    path = Path(names[0])
    if len(names) == 1 and path.is_fifo():
        return Inputs("pipe", names[0], None, [path])
    check_file_count(len(names), "the input")
    files: list[Path] = []
    for name in names:
        files += _expand(Path(name))
        check_file_count(len(files), "the input")
    images = [file for file in files if is_still(file)]
    if not images:
        return Inputs("video" if files == [path] else "batch", names[0], path, files)
    if len(images) < len(files):
        video = next(file for file in files if not is_still(file))
        raise InputError(f"cannot mix images ({images[0]}) and videos ({video}) in one run")
    for image in images:
        check_readable(image)
    if len(images) == 1:
        if motion_photo.find_video(images[0]):
            return Inputs("video" if images == [path] else "batch", names[0], path, images)
        _check_burst(images[0])
    # A shell lists 10.png before 2.png. Any other order, and a pair, is what the user meant.
    if len(names) == len(images) > 2 and _in_shell_order(names):
        images.sort(key=lambda image: natural_key(str(image)))
    return Inputs("images", names[0], path if path.exists() else path.parent, images)


def _check_burst(path: Path) -> None:
    """An image that is the only input must hold several pictures."""
    with path.open("rb") as file:
        try:
            if heif.is_heif(file) and len(heif.HeifFile(file).pictures()) > 1:
                return
        except ValueError as error:
            raise InputError(f"cannot read {path}: {error}") from error
    video = next((other for other in map(path.with_suffix, (".MOV", ".mov")) if other.is_file()), None)
    hint = f"; if it is a Live Photo, its motion is in {video}" if video else ""
    raise InputError(f"{path} is a single image, and interpolation needs at least two{hint}")


def _without_spare_heif(files: list[Path]) -> list[Path]:
    """A phone's folder has HEIF photos among its videos, and beside the copies that were converted from them."""
    others = [file for file in files if file.suffix.lower() not in HEIF_SUFFIXES]
    if len(others) < len(files) and not all(map(is_still, others)):
        return others
    stems, kept = {file.stem for file in others}, set(others)
    return [file for file in files if file in kept or file.stem not in stems]


def _in_shell_order(names: list[str]) -> bool:
    """Bytewise, or as a locale sorts: blind to case and punctuation."""
    orders = (str, str.casefold, lambda name: re.sub(r"[\W_]", "", name).casefold())
    return any(names == sorted(names, key=order) for order in orders)


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        suffixes = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)
        files = _without_spare_heif(visible_files(path, lambda name: name.lower().endswith(suffixes)))
        # EXR and DPX win over a few thumbnails. Beside videos, or as many other images, they are render passes.
        film, others = list(filter(is_film, files)), [file for file in files if not is_film(file)]
        files = film if film and len(others) < max(2, len(film)) and all(map(is_still, others)) else others
        stills = set(filter(is_still, files))
        images, videos = [file for file in files if file in stills], [file for file in files if file not in stills]
        if images and videos:
            raise InputError(
                f"{path} holds both images ({images[0].name}) and videos ({videos[0].name}); "
                f"name one kind with a pattern, such as '{path / ('*' + videos[0].suffix)}'"
            )
        if not images and not videos:
            raise InputError(f"{path} holds no images and no videos")
        return images or videos
    numbered = NumberedName.parse(path.name) if is_image(path) else None
    if path.exists() or not path.parent.is_dir() or not (numbered or re.search(r"[*?]", path.name)):
        return [path]
    glob = path.name.casefold()
    matches = numbered.matches if numbered else lambda name: fnmatch.fnmatchcase(name.casefold(), glob)
    if files := visible_files(path.parent, matches):
        return files
    raise InputError(f"no file matches {path}")


def check_readable(path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file")
        with path.open("rb") as file:
            if not file.read(1):
                raise InputError(f"{path} is empty")
    except FileNotFoundError:
        hint = "; only local files are read" if re.match(r"[a-z][a-z0-9+]+:/", path.as_posix()) else ""
        raise InputError(f"{path}: no such file{hint}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error

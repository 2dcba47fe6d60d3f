"""Finds the clips in what a user names: Vimeo90K's layout, list files, folders and videos."""

import codecs
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import imageio.v3 as iio

from dain.errors import InputError
from dain.media.naming import natural_key
from dain.training.data.clips import Clip, read_image

_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm"}
_VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".y4m", ".gif"}


def find_clips(paths: Sequence[Path], split: Literal["train", "test"]) -> list[Clip]:
    """`split` chooses the list file of a folder in Vimeo90K's layout."""
    clips: list[Clip] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = _clips_at(path, split)
        if not found:
            raise InputError(f"{path} holds no triplets, frame sequences or videos")
        clips += found
    return clips


def find_pictures(paths: Sequence[Path]) -> list[Path]:
    """The images among `paths`, and those at any depth in the folders among them."""
    pictures: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        files = [path] if path.is_file() else sorted(path.rglob("[!.]*"))
        found = [file for file in files if file.suffix.lower() in _IMAGE_SUFFIXES and file.is_file()]
        if not found:
            raise InputError(f"{path} holds no pictures ({', '.join(sorted(_IMAGE_SUFFIXES))})")
        pictures += found
    return pictures


def _clips_at(path: Path, split: str) -> list[Clip]:
    if path.is_file():
        return _listed_clips(path) if path.suffix.lower() == ".txt" else [_video_clip(path)]
    if any(path.glob("tri_*list.txt")):
        # Walking the folder instead would mix the test set into training.
        return _listed_clips(path / f"tri_{split}list.txt")
    with ThreadPoolExecutor() as threads:
        return list(
            threads.map(lambda found: _image_clip(found, found) if found.is_dir() else _video_clip(found), _walk(path))
        )


def _names(folder: Path, suffixes: set[str]) -> list[str]:
    names = (name for name in os.listdir(folder) if not name.startswith("."))
    return sorted((name for name in names if Path(name).suffix.lower() in suffixes), key=natural_key)


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Videos, and folders of images. Links are followed, but not in circles."""
    if folder.resolve() in above:
        return
    try:
        children = [child for child in folder.iterdir() if child.is_dir() and not child.name.startswith((".", "__"))]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    images, videos = _names(folder, _IMAGE_SUFFIXES), _names(folder, _VIDEO_SUFFIXES)
    # One or two images are a broken triplet on their own, but only a cover picture beside other footage.
    if len(images) >= 3 or (images and not children and not videos):
        yield folder
    yield from (folder / name for name in videos)
    for child in sorted(children, key=lambda child: natural_key(child.name)):
        yield from _walk(child, above | {folder.resolve()})


def read_list(path: Path) -> list[tuple[int, str]]:
    """The entries of a list file with their line numbers, however an editor saved it."""
    try:
        content = path.read_bytes()
        text = content.decode(
            "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    lines = (line.strip().strip('"').replace("\\", "/") for line in text.rstrip("\x1a").splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]


def _listed_clips(listing: Path) -> list[Clip]:
    root = listing.parent / "sequences" if (listing.parent / "sequences").is_dir() else listing.parent

    def clip(entry: tuple[int, str]) -> Clip:
        number, name = entry
        if os.path.isfile(root / name):
            return _video_clip(root / name)
        if not os.path.isdir(root / name):
            raise InputError(f"{listing}, line {number}: there is no triplet {name!r} in {root}")
        # In Vimeo90K, the first part of an entry names the video that it came from.
        return _image_clip(root / name, root / Path(name).parts[0] if Path(name).parts else root)

    with ThreadPoolExecutor() as threads:
        return list(threads.map(clip, read_list(listing)))


def _image_clip(folder: Path, group: Path) -> Clip:
    images = _names(folder, _IMAGE_SUFFIXES)
    numbered = [name for name in images if Path(name).stem.lower().removeprefix("im").isdecimal()]
    if numbered and Path(numbered[0]).stem.lower() == "im1":
        images = numbered  # Some data sets keep masks or results beside im1, im2 and im3.
    if len(images) < 3:
        raise InputError(f"broken triplet {folder}: it needs three images, but has {', '.join(images) or 'none'}")
    try:
        height, width = iio.improps(folder / images[0], plugin="pillow", index=0).shape[:2]
    except OSError:
        height, width = read_image(folder / images[0]).shape[:2]
    return Clip(folder, 0, len(images), width, height, group, tuple(images))


def _video_clip(path: Path) -> Clip:
    from .videos import open_video  # Here, because images need no PyAV.

    video = open_video(path)
    if video.frame_count < 3:
        raise InputError(f"{path} has {video.frame_count} readable frames, and a triplet needs 3")
    return Clip(path, 0, video.frame_count, video.width, video.height, path)

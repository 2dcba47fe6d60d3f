"""Lists the machine's folders, and turns the files and folders that the user picks into clips."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dain.errors import InputError
from dain.jobs.planning.batch_names import BatchNames
from dain.jobs.planning.inputs import find_inputs
from dain.media.naming import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_image, is_still, natural_key, visible_files
from dain.options import Settings

from .desktop import places
from .store import Clip

MAX_LISTED = 5000


def is_media(name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return suffix in VIDEO_SUFFIXES or suffix in IMAGE_SUFFIXES


def list_folder(typed: str) -> dict[str, Any]:
    """The folders and media files in a folder. A file's name stands for its folder."""
    # Windows Explorer copies a path with quotes around it.
    asked = Path(os.path.abspath(os.path.expanduser(typed.strip().strip('"') or "~")))
    try:
        folder = asked.parent if asked.is_file() else asked
        with os.scandir(folder) as found:
            entries = [entry for entry in found if _is_listed(entry) or entry.path == str(asked)]
    except OSError as error:
        raise InputError(f"cannot open {asked}: {error.strerror}") from error
    entries.sort(key=lambda entry: (not entry.is_dir(), natural_key(entry.name)))
    return {
        "path": str(folder),
        "parent": None if folder.parent == folder else str(folder.parent),
        "file": None if folder == asked else str(asked),
        "places": [{"name": name, "path": str(path)} for name, path in places()],
        "entries": list(map(_describe, entries[:MAX_LISTED])),
        "unlisted": max(0, len(entries) - MAX_LISTED),
    }


def _is_listed(entry: os.DirEntry[str]) -> bool:
    with contextlib.suppress(OSError):
        if not entry.name.startswith(".") and not entry.name.endswith(".dain-job"):
            return entry.is_dir() or (is_media(entry.name) and entry.is_file())
    return False


def _describe(entry: os.DirEntry[str]) -> dict[str, Any]:
    kind = "folder" if entry.is_dir() else "photo" if is_image(Path(entry.name)) else "video"
    return {"name": entry.name, "path": entry.path, "kind": kind, "bytes": _size([Path(entry.path)])}


def find_clips(paths: Sequence[Path]) -> tuple[list[Clip], list[str]]:
    """Each video is a clip, and all the photos together are one. Also returns remarks on what was left out."""
    clips, photos, remarks = [], [], list[str]()
    for path in paths:
        try:
            if path.is_dir():
                clips += _clips_in(path, remarks)
            elif is_still(path):
                photos.append(path)
            else:
                clips.append(_video(path))
        except InputError as error:
            remarks.append(str(error))
        except OSError as error:
            remarks.append(f"cannot open {path.name}: {error.strerror}")
    photos.sort(key=lambda photo: natural_key(photo.name))
    return clips + ([photo_clip(photos)] if photos else []), remarks


def photo_clip(photos: Sequence[Path]) -> Clip:
    if len(photos) == 1:
        return _lone_photo(photos[0])
    others = photos[1].name if len(photos) == 2 else f"{len(photos) - 1} more"
    return Clip(f"{photos[0].name} and {others}", list(map(str, photos)), "photos", _size(photos))


def _lone_photo(path: Path) -> Clip:
    """A phone may have put a burst or a short video into it."""
    try:
        return replace(_video(path), kind="photos" if find_inputs(path).kind == "images" else "video")
    except InputError:
        return replace(_video(path), kind="one photo")


def _video(path: Path) -> Clip:
    return Clip(path.name, [str(path)], "video", _size([path]))


def _clips_in(folder: Path, remarks: list[str]) -> list[Clip]:
    files = visible_files(folder, is_media)
    if not files:
        raise InputError(f"{folder.name or folder} has no videos or photos of its own; folders inside it do not count")
    videos = [file for file in files if not is_still(file)]
    if not videos:
        is_series = len(files) > 1
        return [Clip(folder.name, [str(folder)], "photos", _size(files)) if is_series else _lone_photo(files[0])]
    if len(videos) < len(files):
        remarks.append(f"took the videos in {folder.name}, and left its photos out")
    results = BatchNames(videos, set(), None, Settings()).passed_over
    if results:
        remarks.append(f"left out the results that dain had already made in {folder.name}")
    return [_video(video) for video in videos if video not in results]


def _size(files: Sequence[Path]) -> int:
    """0 if one cannot be read. Opening it will say why."""
    with contextlib.suppress(OSError):
        return sum(file.stat().st_size for file in files)
    return 0

"""File names: their kinds, their patterns, and the order in which people expect them."""

import contextlib
import itertools
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from dain.options import MAX_INPUT_FILES, check_file_count

from .formats import heif

FILM_SUFFIXES = {".exr", ".dpx"}  # Their frames' numbers are part of a shot's identity.
HEIF_SUFFIXES = {".heic", ".heif", ".hif", ".avif"}
IMAGE_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm"),
    *HEIF_SUFFIXES,
    *FILM_SUFFIXES,
}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif", ".y4m", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".vob", ".flv", ".wmv", ".3gp", ".ogv", ".mxf", ".apng", ".avifs"),
    *(".m2t", ".m2v", ".m1v", ".mod", ".tod", ".trp", ".wtv", ".dv", ".qt", ".3g2", ".f4v", ".asf", ".divx", ".ogm"),
    *(".rm", ".rmvb", ".nut", ".ivf", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".mk3d"),
}
_WEBP_ANIMATION_FLAG = 2
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, in any letter case. The name itself breaks ties, so the order is total."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_film(path: Path) -> bool:
    return path.suffix.lower() in FILM_SUFFIXES


def is_still(path: Path) -> bool:
    """An image, and not an animation that has an image's suffix. One that cannot be read is reported later."""
    if path.suffix.lower() not in (".png", ".webp", *HEIF_SUFFIXES) or not path.is_file():
        return is_image(path)
    with contextlib.suppress(*_UNREADABLE):
        with path.open("rb") as file:
            head = file.read(21)
            if heif.is_heif(file):
                return not heif.has_track(file)
        if head[8:12] == b"WEBP":  # Pillow would read the whole file, and refuse one that is cut off.
            return not (head[12:16] == b"VP8X" and head[-1] & _WEBP_ANIMATION_FLAG)
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return not getattr(image, "is_animated", False)
    return True


def visible_files(folder: Path, is_wanted: Callable[[str], bool]) -> list[Path]:
    """The files with wanted names in natural order, without the hidden ones that file managers leave."""
    with os.scandir(folder) as entries:
        found = (
            each.name for each in entries if not each.name.startswith(".") and is_wanted(each.name) and each.is_file()
        )
        names = list(itertools.islice(found, MAX_INPUT_FILES + 1))
    check_file_count(len(names), folder)
    return [folder / name for name in sorted(names, key=natural_key)]


class NumberedName(NamedTuple):
    """A name such as `frame_%04d.png`. Any other `%` in it is just a letter."""

    prefix: str
    digits: int
    suffix: str

    @classmethod
    def parse(cls, name: str) -> "NumberedName | None":
        found = re.fullmatch(r"(.*)%([0-9]{0,2})d(.*)", name, re.DOTALL)
        return cls(found[1], int(found[2] or 0), found[3]) if found else None

    @classmethod
    def of_frame(cls, path: Path) -> "tuple[NumberedName, int] | None":
        """The pattern and the number of a name such as shot_v2.1001.exr."""
        found = re.fullmatch(r"(.*?)([0-9]{1,18})", path.stem, re.DOTALL)
        return (cls(found[1], len(found[2]), path.suffix), int(found[2])) if found else None

    def format(self, number: int) -> str:
        return f"{self.prefix}{number:0{self.digits}}{self.suffix}"

    def matches(self, name: str) -> bool:
        return self.number(name) is not None

    def number(self, name: str) -> int | None:
        """The number in a name like these, with any count of digits and in any letter case."""
        found = re.fullmatch(f"{re.escape(self.prefix)}([0-9]+){re.escape(self.suffix)}", name, re.IGNORECASE)
        return int(found[1]) if found else None

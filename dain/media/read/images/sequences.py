"""Which reader takes a sequence of images, and whether their numbers make one shot."""

import itertools
from pathlib import Path

from dain.errors import InputError
from dain.media.naming import NumberedName, is_film
from dain.notices import Notices
from dain.options import Settings

from .dpx_source import DpxSource
from .exr_source import ExrSource
from .image_source import ImageSource
from .photo_source import PhotoSource


def open_sequence(name: str, files: list[Path], settings: Settings, notices: Notices) -> ImageSource:
    if (film := next(filter(is_film, files), None)) is None:
        return PhotoSource(name, files, settings, notices)
    if other := next((path for path in files if path.suffix.lower() != film.suffix.lower()), None):
        raise InputError(f"cannot mix {film} and {other} in one sequence; name one kind, as in '*{film.suffix}'")
    _check_numbers(files, notices)
    return (ExrSource if film.suffix.lower() == ".exr" else DpxSource)(name, files, settings, notices)


def _check_numbers(files: list[Path], notices: Notices) -> None:
    """Renderers write several passes into one folder, and a farm may lose a frame."""
    frames = [frame for path in files if (frame := NumberedName.of_frame(path))]
    if len(frames) < len(files) or len({names.prefix for names, _ in frames}) == len(files):
        return
    first = frames[0][0]
    if other := next((names for names, _ in frames if names.prefix.casefold() != first.prefix.casefold()), None):
        pattern = files[0].parent / f"{first.prefix}*{first.suffix}"
        raise InputError(f"{first.prefix}* and {other.prefix}* are two sequences; name one, as in '{pattern}'")
    numbers = [number for _, number in frames]
    step = min(abs(later - earlier) for earlier, later in itertools.pairwise(numbers))
    if gap := next((pair for pair in itertools.pairwise(numbers) if abs(pair[1] - pair[0]) > step), None):
        notices.add(f"the frames' numbers skip from {gap[0]} to {gap[1]}, and the images were taken as evenly spaced")

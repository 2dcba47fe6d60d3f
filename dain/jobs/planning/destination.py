"""Where the output goes."""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av

from dain.errors import DainError, InputError
from dain.media.containers import APNG, BY_SUFFIX, MATROSKA, MP4, WEBP, WEBP_IMAGES, Y4M, Container
from dain.media.naming import FILM_SUFFIXES, NumberedName, is_film, is_still
from dain.options import Settings

from .inputs import Inputs, Name

_FOLDER_NAMES = NumberedName("", 6, ".png")
# A default output keeps these suffixes of its input. All others become .mkv.
_KEPT_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".gif", ".y4m", ".webp", ".png", ".apng"}
_ANIMATION_SUFFIXES = {".gif", ".webp", ".png", ".apng"}
_LONGEST_NAME_BYTES = 200
_BAD_PLACES = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENAMETOOLONG, errno.ENOTDIR, errno.ELOOP)


@dataclass(frozen=True)
class Destination:
    """A file, or with `names` a folder of images, or with no `path` standard output."""

    container: Container
    path: Path | None
    names: NumberedName | None = None
    first_number: int = 1

    def __str__(self) -> str:
        return "standard output" if self.path is None else str(self.path)

    @property
    def work_folder(self) -> Path:
        """On the output's own file system, so that finishing is a rename."""
        assert self.path
        target = Path(os.path.realpath(self.path))
        beside = _job_folder(target.parent, target.name)
        # A job that began before the images' folder existed stays where it began.
        if self.names and target.is_dir() and not beside.is_dir():
            return _job_folder(target, self.names.format(0))
        return beside


def _job_folder(parent: Path, name: str) -> Path:
    if len(os.fsencode(name)) > _LONGEST_NAME_BYTES:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    return parent / f"{name}.dain-job"


@contextlib.contextmanager
def write_failures(output: object) -> Iterator[None]:
    """Names the output in the errors of the file system and of FFmpeg's muxers."""
    try:
        yield
    except BrokenPipeError as error:
        raise DainError(f"the program reading {output} closed the pipe") from error
    except (OSError, av.FFmpegError) as error:
        kind = InputError if error.errno in _BAD_PLACES else DainError
        raise kind(f"cannot write {output}: {error.strerror}") from error


def default_name(source: Path, settings: Settings, keep_suffix: bool = False) -> str:
    """`clip.mp4` becomes `clip.2x.mp4`, and so does a motion photo. Other containers become Matroska."""
    suffix = ".mp4" if is_still(source) else source.suffix if source.suffix.lower() in _KEPT_SUFFIXES else ".mkv"
    return f"{source.name if keep_suffix else source.stem}.{_label(settings)}{suffix}"


def _label(settings: Settings) -> str:
    def number(value: Fraction) -> str:
        return f"{round(float(value), 3):g}"

    labels = [f"slow{number(settings.slow)}"] * (settings.slow != 1) + ["ramp"] * bool(settings.ramp)
    labels += [f"{number(settings.seconds)}s"] if settings.seconds else []
    if settings.fps:
        labels.append(f"{number(settings.fps)}fps")
    elif (settings.factor > 1 and not settings.seconds) or not labels:
        labels.append(f"{number(settings.factor)}x")
    return ".".join(labels)


def _folder(path: Path, inputs: Inputs) -> Destination:
    """EXR and DPX images keep their kind and their names. All else becomes PNG."""
    if inputs.kind != "images" or not is_film(first := inputs.files[0]):
        return Destination(BY_SUFFIX[".png"], path, _FOLDER_NAMES)
    names, number = NumberedName.of_frame(first) or (_FOLDER_NAMES._replace(suffix=first.suffix), 1)
    return Destination(BY_SUFFIX[first.suffix.lower()], path, names, number)


def _first_number(inputs: Inputs, suffix: str) -> int:
    if inputs.kind != "images" or not (is_film(inputs.files[0]) or suffix.lower() in FILM_SUFFIXES):
        return 1
    return frame[1] if (frame := NumberedName.of_frame(inputs.files[0])) else 1


def find_destination(output: Name | None, inputs: Inputs, settings: Settings, source_codec: str = "") -> Destination:
    if output is None:
        if inputs.path is None:
            raise InputError("a pipe has no name to give the output; pass -o")
        beside = inputs.path.resolve() if inputs.path.name in ("", "..") else inputs.path
        if inputs.kind == "images":
            name = f"{beside.name if beside.is_dir() else beside.stem}.{_label(settings)}"
            if settings.seconds:
                return Destination(MP4, beside.parent / f"{name}.mp4")
            return _folder(beside.parent / name, inputs)
        path = beside.parent / default_name(beside, settings)
        return Destination(APNG if path.suffix.lower() == ".png" else BY_SUFFIX[path.suffix.lower()], path)
    text = os.fspath(output)
    if text == "-":
        is_y4m = settings.pipe_format == "y4m" if settings.pipe_format else source_codec == "rawvideo"
        return Destination(Y4M if is_y4m else MATROSKA, None)
    if settings.pipe_format:
        raise InputError("--pipe-format goes with `-o -`; a file's format follows from its name")
    if not text:
        raise InputError("the output's name is empty")
    path = Path(text)
    container = BY_SUFFIX.get(path.suffix.lower())
    if text.endswith(("/", os.sep)) or not path.suffix or (container is None and path.is_dir()):
        if inputs.kind == "images" and path.is_dir() and path.samefile(inputs.files[0].parent):
            raise InputError(f"{path} holds the input's images; choose another output")
        return _folder(path, inputs)
    if container is None:
        raise InputError(f"cannot write {path.suffix} files; use {', '.join(BY_SUFFIX)}, or a folder's name with a /")
    names, is_png = NumberedName.parse(path.name), path.suffix.lower() == ".png"
    # An input's name may look like a pattern, and a batch names its outputs after its inputs.
    is_animation = inputs.kind == "video" and inputs.files[0].suffix.lower() in _ANIMATION_SUFFIXES
    is_own_name = is_animation and path.name.startswith(inputs.files[0].stem) and "%" in inputs.files[0].name
    if names and not is_own_name and (container == WEBP or not container.muxer):
        kind = WEBP_IMAGES if container == WEBP else container
        return Destination(kind, path.parent, names, _first_number(inputs, path.suffix))
    if container.muxer or (is_png and is_animation):
        return Destination(APNG if is_png else container, path)
    animation = f", or {path.stem}.apng for an animation" * is_png
    raise InputError(
        f"{path} names one image; give a folder, or a pattern such as {path.stem}_%04d{path.suffix}{animation}"
    )

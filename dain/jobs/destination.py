"""Where the output goes, and how it gets there whole."""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av

from dain.errors import DainError, InputError
from dain.media.containers import BY_SUFFIX, MATROSKA, Y4M, Container
from dain.media.naming import NumberedName, is_image
from dain.options import Settings

from .inputs import Inputs, Name

_FOLDER_NAMES = NumberedName("", 6, ".png")
_LONGEST_NAME_BYTES = 200


@dataclass(frozen=True)
class Destination:
    """A file, or with `names` a folder of images, or with no `path` standard output."""

    container: Container
    path: Path | None
    names: NumberedName | None = None

    def __str__(self) -> str:
        return "standard output" if self.path is None else str(self.path)

    @property
    def work_folder(self) -> Path:
        """On the output's own file system, so that finishing is a rename."""
        assert self.path
        target = self.path.resolve()
        parent, name = target.parent, target.name
        if self.names and target.is_dir():
            parent, name = target, self.names.format(0)
        if len(os.fsencode(name)) > _LONGEST_NAME_BYTES:
            name = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
        return parent / f"{name}.dain-job"

    def existing(self) -> list[Path]:
        """The files that finishing would replace."""
        if self.path is None or not self.path.exists():
            return []
        if self.names is None:
            return [self.path]
        return [file for file in self.path.iterdir() if self.names.matches(file.name)]

    def check(self, inputs: Sequence[Path], overwrite: bool) -> None:
        if self.path is None:
            if os.isatty(1):
                raise InputError("standard output is a terminal; pipe it into a player or an encoder")
            return
        if self.path.exists() and not (self.path.is_dir() if self.names else self.path.is_file()):
            raise InputError(f"{self.path} exists, and is not a {'folder' if self.names else 'regular file'}")
        if not self.names and not self.path.parent.is_dir():
            raise InputError(f"cannot write {self.path}: there is no folder {self.path.parent}")
        existing = self.existing()
        sources = {_file_id(path) for path in inputs} if existing else set()
        if clash := next((path for path in existing if path.exists() and _file_id(path) in sources), None):
            raise InputError(f"{clash} is an input, and inputs are never replaced; choose another output")
        if existing and not overwrite:
            raise InputError(f"{min(existing)} already exists; --overwrite replaces it")

    def publish(self, finished: Path, overwrite: bool) -> None:
        """Gives the finished file, or folder of images, its name."""
        assert self.path
        target = self.path.resolve()
        made = list(finished.iterdir()) if self.names else [finished]
        for file in made:
            sync(file)
        if not overwrite and self.existing():
            raise DainError(f"{self.path} appeared while the job ran, and was left alone; --overwrite replaces it")
        if self.names and target.is_dir():
            stale = {file.name for file in self.existing()} - {file.name for file in made}
            for name in stale:
                (target / name).unlink()
            for file in made:
                file.replace(target / file.name)
        else:
            finished.replace(target)
        sync(target.parent)


def _file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, would outlast a power cut."""
    try:
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    except PermissionError:  # Windows cannot open a folder.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def write_failures(output: object) -> Iterator[None]:
    """Names the output in the errors of the file system and of FFmpeg's muxers."""
    try:
        yield
    except BrokenPipeError as error:
        raise DainError(f"the program reading {output} closed the pipe") from error
    except (OSError, av.FFmpegError) as error:
        refused = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENAMETOOLONG, errno.ENOTDIR)
        raise (InputError if refused else DainError)(f"cannot write {output}: {error.strerror}") from error


def default_name(source: Path, settings: Settings, keep_suffix: bool = False) -> str:
    """`clip.mp4` becomes `clip.2x.mp4`. Containers that are not written become Matroska, which holds any track."""

    def number(value: Fraction) -> str:
        return f"{round(float(value), 3):g}"

    labels = [f"slow{number(settings.slow)}"] * (settings.slow > 1)
    if settings.fps:
        labels.append(f"{number(settings.fps)}fps")
    elif settings.factor > 1 or not labels:
        labels.append(f"{number(settings.factor)}x")
    if source.is_dir() or is_image(source):
        return ".".join([source.name if source.is_dir() else source.stem, *labels])
    suffix = source.suffix if source.suffix.lower() in BY_SUFFIX else ".mkv"
    return ".".join([source.name if keep_suffix else source.stem, *labels]) + suffix


def find_destination(output: Name | None, inputs: Inputs, settings: Settings, source_codec: str = "") -> Destination:
    if output is None:
        if inputs.path is None:
            raise InputError("a pipe has no name to give the output; pass -o")
        beside = inputs.path.resolve() if inputs.path.name in ("", "..") else inputs.path
        path = beside.parent / default_name(beside, settings)
        if inputs.kind == "images":
            return Destination(BY_SUFFIX[".png"], path, _FOLDER_NAMES)
        return Destination(BY_SUFFIX[path.suffix.lower()], path)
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
        return Destination(BY_SUFFIX[".png"], path, _FOLDER_NAMES)
    if container is None:
        raise InputError(f"cannot write {path.suffix} files; use {', '.join(BY_SUFFIX)}, or a folder's name with a /")
    if container.muxer:
        return Destination(container, path)
    if names := NumberedName.parse(path.name):
        return Destination(container, path.parent, names)
    raise InputError(f"{path} names one image; give a folder, or a pattern such as {path.stem}_%04d{path.suffix}")

"""Many videos with one model."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from dain.errors import DainError, InputError, RateTooHighError
from dain.media.containers import BY_SUFFIX
from dain.notices import Notices
from dain.options import Options, Settings, check_options

from .libraries import import_libraries
from .monitor import Monitor, current_monitor
from .planning.batch_names import BatchNames
from .planning.destination import write_failures
from .planning.inputs import Inputs, Name, find_inputs, listed_names
from .results import BatchItem, Progress
from .single import open_input_and_output

if TYPE_CHECKING:
    import torch

    from dain.models import Interpolator

    from .engines.local import Engine


class _StoppedByCaller(BaseException):
    """Carries what the `progress` callback raised past the handling of a file's own failures."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def interpolate_videos(
    inputs: Name | Sequence[Name],
    output_folder: Name | None = None,
    *,
    model: "str | Interpolator" = "fast",
    weights: str | os.PathLike[str] | None = None,
    device: "str | torch.device" = "auto",
    ray: str | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[Options],
) -> list[BatchItem]:
    """Runs `interpolate_video` on each video, or on each in a folder, into `output_folder` or else beside itself.

    Each video is the input or the output of an item. One whose output is already there is skipped, unless `overwrite`
    is set. One that fails, in whatever way, has its error in its item, and the rest go on.
    """
    settings, found, monitor = check_options(options), find_inputs(inputs), current_monitor()
    if found.kind not in ("video", "batch"):
        raise InputError(f"a batch is made of video files, not of {'images' if found.kind == 'images' else 'a pipe'}")
    folder = None if output_folder is None else Path(output_folder)
    if folder and not folder.is_dir() and (str(folder) == "-" or folder.exists() or folder.suffix.lower() in BY_SUFFIX):
        raise InputError(f"the output for several videos must be a folder, not {folder}")
    with write_failures(folder or "the outputs"):
        names = BatchNames(found.files, set(map(Path, listed_names(inputs))), folder, settings)
    monitor.enter("loading")
    import_libraries()
    from .engines import start_engine

    with contextlib.closing(start_engine(model, weights, device, ray)) as engine:
        if folder:
            with write_failures(folder):
                folder.mkdir(parents=True, exist_ok=True)
        protected = [*names.protected, *([Path(weights)] if weights else [])]
        callback = progress and functools.partial(_call_back, progress)
        try:
            return list(map(_Batch(names, protected, settings, engine, monitor, callback).item, names.rows))
        except _StoppedByCaller as stop:
            raise stop.error from None


def _call_back(callback: Callable[[Progress], None], progress: Progress) -> None:
    try:
        callback(progress)
    except DainError:  # A caller's way to give up on one file.
        raise
    except Exception as error:
        raise _StoppedByCaller(error) from None


@dataclass(frozen=True)
class _Batch:
    names: BatchNames
    protected: list[Path]
    settings: Settings
    engine: "Engine"
    monitor: Monitor
    progress: Callable[[Progress], None] | None

    def item(self, path: Path) -> BatchItem:
        if reason := self.names.passed_over.get(path):
            return BatchItem(path, path, reason=reason)
        output = self.names.outputs[path]
        try:
            notices = self.monitor.begin(str(path), prefix=f"{path}: ")
            try:
                return self._interpolate(path, output, self.settings, notices)
            except RateTooHighError as error:
                output, settings = self.names.as_mp4(path), replace(self.settings, lossless=error.was_lossless)
                return self._interpolate(path, output, settings, notices)
        except Exception as error:
            failure = _as_dain_error(path, error)
            logging.getLogger("dain").error("%s", failure, exc_info=not isinstance(error, DainError))
            return BatchItem(path, output, error=failure)

    def _interpolate(self, path: Path, output: Path, settings: Settings, notices: Notices) -> BatchItem:
        from .planning.existing import check_is_done
        from .running import JobRun

        inputs = Inputs("video", str(path), path, [path])
        if os.path.isfile(output) and not settings.overwrite and not self.names.is_input(output):
            check_is_done(inputs, output, settings, self.engine.model_labels())
            return BatchItem(path, output, reason="its output is already there")
        source, ownership = open_input_and_output(inputs, output, settings, notices, self.protected)
        self.monitor.enter("loading")
        run = JobRun(source, ownership, settings, self.engine, notices, self.monitor, self.progress)
        return BatchItem(path, output, run.execute())


def _as_dain_error(path: Path, error: Exception) -> DainError:
    """The error as a new DainError with no traceback, which would keep the failed job's frames in memory."""
    if isinstance(error, DainError):
        return type(error)(*error.args)
    return DainError(f"{path} failed with {type(error).__name__}{f': {error}' if str(error) else ''}")

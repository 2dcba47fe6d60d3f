"""One input to one output."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from dain.errors import InputError, NeedsFileError, RateTooHighError
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Options, Settings, check_options

from .folder.moving import is_half_published
from .folder.ownership import STANDARD_INPUT, Ownership
from .libraries import import_libraries
from .monitor import current_monitor
from .planning.destination import find_destination, write_failures
from .planning.given_frames import GivenFrames, names_or_frames
from .planning.inputs import Inputs, Name, check_readable, find_inputs
from .results import Progress, Result
from .streams import Stream, is_stream, run_through_files

if TYPE_CHECKING:
    import torch

    from dain.models import Interpolator


def interpolate_video(
    input: Name | Sequence[Name] | Stream | Iterable[Any],
    output: Name | Stream | None = None,
    *,
    model: "str | Interpolator" = "fast",
    weights: str | os.PathLike[str] | None = None,
    device: "str | torch.device" = "auto",
    ray: str | None = None,
    progress: Callable[[Progress], None] | None = None,
    channels_first: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes `input` with more frames, keeping what else the output can hold. The result's notices say what it cannot.

    `input` is a video, a folder, pattern or list of images, or "-" for standard input. `output` is a video, a folder
    or pattern for images, "-" for standard output, or None for a new name beside the input. Either may also be a
    binary file object, and the input may be whatever `interpolate_frames` takes, with `channels_first`. `progress` is
    called in this thread, and whatever it raises stops the job. Raises InputError for bad options or input, and
    DainError for other failures. The output appears only when it is complete.
    """
    monitor, settings = current_monitor(), check_options(options)
    given = input if is_stream(input) else names_or_frames(input, channels_first)
    frames = given if isinstance(given, GivenFrames) else None
    if frames and output is None:
        raise InputError("frames have no name to give the output; pass one")
    if frames and frames.gpu and device == "auto":
        device = frames.gpu

    def run(input: Any, output: Name | None, settings: Settings, label: str | None = None) -> Result:
        inputs = frames.inputs if frames else find_inputs(input)
        if inputs.kind == "batch":
            raise InputError(f"{inputs.name} stands for a batch of videos, which is what interpolate_videos takes")
        inputs = dataclasses.replace(inputs, name=label or inputs.name)
        notices = monitor.begin(inputs.name)
        also_read = [Path(weights)] if weights else []
        source, ownership = open_input_and_output(inputs, output, settings, notices, also_read, frames)
        monitor.enter("loading")
        from .engines import start_engine
        from .running import JobRun

        with contextlib.closing(start_engine(model, weights, device, ray)) as engine:
            try:
                job = JobRun(source, ownership, settings, engine, notices, monitor, progress)
            except RateTooHighError as error:
                if output is not None or not ownership.destination.path:
                    raise
                output = ownership.destination.path.with_suffix(".mp4")
                settings = dataclasses.replace(settings, lossless=error.was_lossless)
                source, ownership = open_input_and_output(inputs, output, settings, notices, also_read)
                job = JobRun(source, ownership, settings, engine, notices, monitor, progress)
            return job.execute()

    try:
        if is_stream(input) or is_stream(output):
            return run_through_files(given, output, settings, run)
        return run(given, cast("Name | None", output), settings)
    except NeedsFileError as pipe:
        name, copy = pipe.name, pipe.copy
    with copy:
        copy.seek(0)
        return run_through_files(copy, output, settings, run, name)


def open_input_and_output(
    inputs: Inputs,
    output: Name | None,
    settings: Settings,
    notices: Notices,
    also_read: Sequence[Path],
    frames: GivenFrames | None = None,
) -> tuple[Source, Ownership]:
    """Opens the input, after checking both its name and the output's."""
    if inputs.kind == "video":
        check_readable(inputs.files[0])
    if settings.still_mask and settings.still_mask.path:
        also_read = [*also_read, settings.still_mask.path]
    read: list[Path | int] = [*inputs.files, *also_read] if inputs.files else [STANDARD_INPUT, *also_read]
    with write_failures(output or "the output"):
        ownership = Ownership(find_destination(output, inputs, settings), read, settings.overwrite)
        ownership.check_place()
        # Images that a killed run left behind are rolled back under the lock, and checked then.
        if ownership.destination.path and not is_half_published(ownership.destination.work_folder):
            ownership.files_to_replace()
    # Here, because it imports torch. That takes seconds, which a mistyped name should not have to wait for.
    import_libraries()
    from .planning.array_source import ArraySource
    from .planning.plan import open_source

    current_monitor().enter("scanning")
    folder = ownership.destination.path and ownership.destination.work_folder.parent
    source = ArraySource(frames, settings, notices) if frames else open_source(inputs, settings, notices, folder=folder)
    if ownership.destination.path is None:
        ownership.destination = find_destination(output, inputs, settings, source.codec_name)
    return source, ownership

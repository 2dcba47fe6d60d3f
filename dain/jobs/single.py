"""One input to one output."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from dain.errors import InputError
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Options, Settings, check_options

from .folder.moving import is_half_published
from .folder.ownership import STANDARD_INPUT, Ownership
from .monitor import current_monitor
from .planning.destination import find_destination, write_failures
from .planning.inputs import Inputs, Name, check_readable, find_inputs
from .results import Progress, Result
from .streams import Stream, is_stream, run_through_files

if TYPE_CHECKING:
    import torch

    from dain.models import Interpolator


def interpolate_video(
    input: Name | Sequence[Name] | Stream,
    output: Name | Stream | None = None,
    *,
    model: "str | Interpolator" = "fast",
    weights: str | os.PathLike[str] | None = None,
    device: "str | torch.device" = "auto",
    ray: str | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes `input` with more frames, and nothing else changed. The output appears only when it is complete.

    `input` is a video, a folder, pattern or list of images, or "-" for standard input. `output` is a video, a folder
    or pattern for images, "-" for standard output, or None for a new name beside the input. Either may also be a
    binary file object. `progress` is called in this thread, and whatever it raises stops the job. Raises InputError
    for bad options or input, and DainError for other failures.
    """
    monitor = current_monitor()

    def run(input: Name | Sequence[Name], output: Name | None, settings: Settings, label: str | None = None) -> Result:
        inputs = find_inputs(input)
        if inputs.kind == "batch":
            raise InputError(f"{inputs.name} stands for a batch of videos, which is what interpolate_videos takes")
        notices = monitor.begin(label or inputs.name)
        source, ownership = open_input_and_output(inputs, output, settings, notices, [Path(weights)] if weights else [])
        monitor.enter("loading")
        from .engines import start_engine
        from .running import Run

        with contextlib.closing(start_engine(model, weights, device, ray)) as engine:
            return Run(source, ownership, settings, engine, notices, monitor, progress).execute()

    if is_stream(input) or is_stream(output):
        return run_through_files(input, output, check_options(options), run)
    return run(cast("Name | Sequence[Name]", input), cast("Name | None", output), check_options(options))


def open_input_and_output(
    inputs: Inputs, output: Name | None, settings: Settings, notices: Notices, also_read: Sequence[Path]
) -> tuple[Source, Ownership]:
    """Checks both names before it reads the input."""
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
            ownership.replaced()
    # Here, because it imports torch. That takes seconds, which a mistyped name should not have to wait for.
    from .planning.plan import open_source

    current_monitor().enter("scanning")
    source = open_source(inputs, settings, notices)
    if ownership.destination.path is None:
        ownership.destination = find_destination(output, inputs, settings, source.codec_name)
    return source, ownership

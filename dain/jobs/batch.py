"""Many videos with one model."""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from dain.errors import DainError, InputError
from dain.media.containers import BY_SUFFIX
from dain.notices import Notices
from dain.options import Options, check_options

from .planning.batch_names import BatchNames
from .planning.destination import write_failures
from .planning.inputs import Inputs, Name, find_inputs, listed_names
from .results import BatchItem, Progress
from .single import open_ends

if TYPE_CHECKING:
    import torch

    from dain.models import Interpolator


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

    Outputs that exist are skipped unless `overwrite` is set, and outputs of an earlier run are not taken for inputs.
    A file that fails has its error in its item, and the rest go on.
    """
    settings, found = check_options(options), find_inputs(inputs)
    if found.kind not in ("video", "batch"):
        raise InputError(f"a batch is made of video files, not of {'images' if found.kind == 'images' else 'a pipe'}")
    folder = None if output_folder is None else Path(output_folder)
    if folder and not folder.is_dir() and (str(folder) == "-" or folder.exists() or folder.suffix.lower() in BY_SUFFIX):
        raise InputError(f"the output for several videos must be a folder, not {folder}")
    with write_failures(folder or "the outputs"):
        names = BatchNames(found.files, set(map(Path, listed_names(inputs))), folder, settings)
    read = [*names.protected, *([Path(weights)] if weights else [])]
    from .engines import start_engine
    from .running import Run

    items = []
    with contextlib.closing(start_engine(model, weights, device, ray)) as engine:
        if folder:
            with write_failures(folder):
                folder.mkdir(parents=True, exist_ok=True)
        for path in names.rows:
            output = names.outputs.get(path, path)
            is_done = os.path.isfile(output) and not settings.overwrite and not names.is_input(output)
            if is_done or path in names.earlier_outputs:
                items.append(BatchItem(path, output))
                continue
            try:
                notices = Notices(prefix=f"{path}: ")
                ends = open_ends(Inputs("video", str(path), path, [path]), output, settings, notices, read)
                items.append(BatchItem(path, output, Run(*ends, settings, engine, notices, progress).execute()))
            except DainError as error:
                logging.getLogger("dain").error("%s", error)
                # A copy, because the traceback would keep the failed job's frames alive.
                items.append(BatchItem(path, output, error=type(error)(*error.args)))
    return items

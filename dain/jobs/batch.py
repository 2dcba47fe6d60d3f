"""Many videos with one model."""

import collections
import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from dain.errors import DainError, InputError
from dain.media.containers import BY_SUFFIX
from dain.notices import Notices
from dain.options import Options, Settings, check_options

from .destination import default_name, write_failures
from .inputs import Inputs, Name, find_inputs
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

    Outputs that exist are skipped unless `overwrite` is set. A file that fails has its error in its item, and the
    rest go on.
    """
    settings, found = check_options(options), find_inputs(inputs)
    if found.kind not in ("video", "batch"):
        raise InputError(f"a batch is made of video files, not of {'images' if found.kind == 'images' else 'a pipe'}")
    folder = None if output_folder is None else Path(output_folder)
    if folder and not folder.is_dir() and (str(folder) == "-" or folder.exists() or folder.suffix.lower() in BY_SUFFIX):
        raise InputError(f"the output for several videos must be a folder, not {folder}")
    outputs = _name_outputs(found.files, folder, settings)
    from .engines import start_engine
    from .running import Run

    items = []
    with contextlib.closing(start_engine(model, weights, device, ray)) as engine:
        if folder:
            with write_failures(folder):
                folder.mkdir(parents=True, exist_ok=True)
        for path, output in outputs.items():
            if os.path.isfile(output) and not settings.overwrite:
                items.append(BatchItem(path, output))
                continue
            try:
                notices = Notices(prefix=f"{path}: ")
                ends = open_ends(Inputs("video", str(path), path, [path]), output, settings, notices)
                items.append(BatchItem(path, output, Run(*ends, settings, engine, notices, progress).execute()))
            except DainError as error:
                logging.getLogger("dain").error("%s", error)
                # A copy, because the traceback would keep the failed job's frames alive.
                items.append(BatchItem(path, output, error=type(error)(*error.args)))
    return items


def _name_outputs(files: list[Path], folder: Path | None, settings: Settings) -> dict[Path, Path]:
    def output_of(path: Path, keep_suffix: bool = False) -> Path:
        return (folder or path.parent) / default_name(path, settings, keep_suffix)

    files = list({path.absolute(): path for path in files}.values())
    uses = collections.Counter(output_of(path).resolve() for path in files)
    outputs = {path: output_of(path, keep_suffix=uses[output_of(path).resolve()] > 1) for path in files}
    owners: dict[Path, Path] = {}
    for path, output in outputs.items():
        if (other := owners.setdefault(output.resolve(), path)) != path:
            raise InputError(f"{other} and {path} would both become {output}; run them into separate folders")
    # A folder that is run a second time also holds the first run's outputs.
    reruns = [path for path in files if path.resolve() in owners]
    if reruns and settings.overwrite:
        logging.getLogger("dain").warning("%s is taken for an earlier output, and not for an input", reruns[0])
    return {path: output for path, output in outputs.items() if path not in reruns}

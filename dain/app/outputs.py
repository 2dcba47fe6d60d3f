"""Where a result goes. The app never replaces a file: it numbers the new one."""

import itertools
import os
import re
from collections.abc import Container
from pathlib import Path

from dain.jobs.planning.destination import Destination, find_destination
from dain.jobs.planning.inputs import Inputs
from dain.media.containers import BY_SUFFIX, MATROSKA
from dain.options import Settings

from .store import Clip

IMAGES = "/"
# What the user may choose, each with its label.
FORMATS = {
    **{suffix: f"{container.label} ({suffix})" for suffix, container in BY_SUFFIX.items() if container.muxer},
    IMAGES: "A folder of images",
}
_FOR_PHOTOS = ".mp4"  # The command line makes more images of them, but here people want to watch the result.


def output_name(clip: Clip, settings: Settings, format: str, folder: Path) -> str:
    """The command line's default name, in another format if one was chosen."""
    first = Path(clip.inputs[0])
    inputs = Inputs("video" if clip.kind == "video" else "images", clip.name, first, [first])
    default = find_destination(None, inputs, settings)
    assert default.path
    stem, suffix = (default.path.name, _FOR_PHOTOS) if default.names else (default.path.stem, default.path.suffix)
    return str(folder / stem) + (os.sep if format == IMAGES else format or suffix)


def destination_of(output: str) -> Destination:
    """Good only for finding the job's folder, whose name does not depend on the format."""
    return Destination(MATROSKA, Path(output))


def free_name(output: str, taken: Container[str]) -> str:
    """`output`, or else the first of `name (2).mp4` and so on that no file, unfinished job or other job has."""
    stem, suffix = (output.removesuffix(os.sep), os.sep) if output.endswith(os.sep) else os.path.splitext(output)
    stem = re.sub(r" \([0-9]+\)$", "", stem)

    def is_free(name: str) -> bool:
        if name.casefold() in taken:  # Most Windows and Mac disks ignore case.
            return False
        return not any(map(os.path.lexists, (Path(name), destination_of(name).work_folder)))

    numbered = (f"{stem} ({number}){suffix}" for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([output], numbered)))

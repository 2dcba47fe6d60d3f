"""The encoder tag by which a batch knows its earlier outputs from other videos of the same name."""

import contextlib
import re
from pathlib import Path

from dain import __version__
from dain.errors import InputError

from .read.opening import main_video, open_file


def signature(source: Path | None) -> str:
    """MP4 keeps 31 bytes of it. The suffix tells the outputs of a.avi and a.ts apart."""
    suffix = source.suffix.lower() if source else ""
    return f"dain {__version__}" + f" from {suffix}" * bool(re.fullmatch(r"\.[a-z0-9]{1,5}", suffix))


def signed_suffix(path: Path) -> str | None:
    """The suffix of the video that dain made this one from. None if it bears no signature."""
    with contextlib.suppress(InputError), open_file(path) as container:
        tags = {key.lower(): value for key, value in main_video(container, path).metadata.items()}
        if found := re.fullmatch(r"dain \S+(?: from (\S+))?", tags.get("encoder", "")):
            return found[1] or ""
    return None

"""Reads the signature that dain leaves on its outputs."""

import contextlib
from pathlib import Path

from dain.errors import InputError
from dain.media.signature import SIGNATURE

from .opening import main_video, open_file


def signed_suffix(path: Path) -> str | None:
    """The suffix of the video that dain made this one from. None if it bears no signature."""
    with contextlib.suppress(InputError), open_file(path) as container:
        tags = {key.lower(): value for key, value in main_video(container, path).metadata.items()}
        if found := SIGNATURE.fullmatch(tags.get("encoder", "")):
            return found[1] or ""
    return None

"""Reads the signature that dain leaves on its outputs."""

import contextlib
from pathlib import Path

from dain.media.signature import Signature

from .opening import main_video, open_file


def read_signature(path: Path) -> Signature | None:
    """None also for a file that cannot be read. Whoever goes on to use that file reports why."""
    if path.is_file():
        with contextlib.suppress(Exception), open_file(path) as container:
            tags = {key.lower(): value for key, value in main_video(container, path).metadata.items()}
            return Signature.parse(tags.get("encoder", ""))
    return None

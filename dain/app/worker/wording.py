"""Fits the library's messages to the page."""

import os
from collections.abc import Sequence


def without_folders(message: str, inputs: Sequence[str]) -> str:
    """The page shows a message beside its file, so the file's name is enough."""
    for folder in sorted({os.path.dirname(path) for path in inputs}, key=len, reverse=True):
        if not folder.endswith(os.sep):
            message = message.replace(folder + os.sep, "")
    return message

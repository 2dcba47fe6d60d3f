"""Atomic writing. setup.py uses it too, so it imports no torch."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: Path, *, concurrent: bool = False, executable: bool = False) -> Iterator[BinaryIO]:
    """A file that replaces `path` when the block ends, so that a crash or a power cut leaves the old one or the new.

    Until then its name ends in `.partial`. Pass `concurrent` if other processes may write `path` at the same time.
    Each then gets a name of its own. Otherwise the name is fixed, so the next write clears away what a kill left.
    """
    partial = path.with_name(f"{path.name}{f'.{secrets.token_hex(4)}' if concurrent else ''}.partial")
    try:
        with partial.open("xb" if concurrent else "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if executable:
            partial.chmod(0o755)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

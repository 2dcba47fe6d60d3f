"""Flushing files to the disk, and telling whether they have changed."""

import errno
import os
from pathlib import Path


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, would outlast a power cut."""
    try:
        # In text mode, Windows would cut a last byte of Ctrl-Z off the file.
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | getattr(os, "O_BINARY", 0))
    except PermissionError:  # Windows cannot open a folder.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def stamp(path: Path) -> list[int] | None:
    """A file's size and modification time, which a rename keeps and an edit does not. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]

"""The folder that keeps compiled kernels between runs."""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
import warnings
from pathlib import Path

from .files import atomic_write


@functools.cache
def cache_folder() -> Path:
    """DAIN_OPS_CACHE, or else dain_ops in the user's cache folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("DAIN_OPS_CACHE") or Path(user_cache, "dain_ops")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warnings.warn(
            f"cannot write to {folder} ({error.strerror}), so kernels are compiled again on every run; "
            "set DAIN_OPS_CACHE to a writable folder",
            RuntimeWarning,
            stacklevel=2,
        )
        folder = Path(tempfile.mkdtemp(prefix="dain_ops-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _entry(name: str, content: bytes) -> Path:
    """The path of a cache entry. Its name holds a checksum, because loading a damaged binary kills the process."""
    path = cache_folder() / name
    return path.with_stem(f"{path.stem}-{hashlib.sha256(content).hexdigest()[:16]}")


def find(name: str) -> Path | None:
    """The file that was stored under this name, if it is still whole. A damaged one is deleted."""
    for path in sorted(cache_folder().glob(f"{Path(name).stem}-*{Path(name).suffix}")):
        with contextlib.suppress(OSError):
            if path == _entry(name, path.read_bytes()):
                return path
            path.unlink()
    return None


def store(name: str, content: bytes) -> Path:
    path = _entry(name, content)
    try:
        with atomic_write(path, concurrent=True, executable=True) as file:
            file.write(content)
    except PermissionError:
        if not path.exists():  # Otherwise another process was first, and Windows will not replace what it has loaded.
            raise
    return path

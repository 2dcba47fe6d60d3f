"""The folder that keeps compiled kernels between runs."""

import atexit
import functools
import os
import shutil
import tempfile
import warnings
from pathlib import Path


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


def publish(content: bytes, target: Path) -> None:
    """Writes a cache entry so that other processes see all of it or none, even after a power cut."""
    descriptor, scratch = tempfile.mkstemp(dir=target.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.chmod(scratch, 0o755)
        os.replace(scratch, target)
    finally:
        Path(scratch).unlink(missing_ok=True)

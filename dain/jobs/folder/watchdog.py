"""A small process that outlives a killed run, and rolls back the images that the run had moved so far."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from dain.jobs.folder.moving import LOCK, is_half_published, roll_back
from dain.notices import Notices

_READY, _DISMISSED = b"ready\n", b"dismissed\n"
# A large process takes a while to die. If the lock stays taken, a new run has it, and rolls the move back itself.
_SECONDS_FOR_THE_LOCK = 30


@contextlib.contextmanager
def watched(work_folder: Path, target: Path, notices: Notices) -> Iterator[None]:
    """Runs a watchdog, which acts only if this process dies inside the block. The caller must hold the job's lock."""
    with contextlib.ExitStack() as stack:
        watchdog = None
        # In a frozen program, sys.executable would start the whole program again.
        if sys.executable and not getattr(sys, "frozen", False):
            with contextlib.suppress(OSError):
                watchdog = stack.enter_context(_start(work_folder, target))
                stack.callback(watchdog.communicate, _DISMISSED)
        if not (watchdog and watchdog.stdout and _READY in watchdog.stdout):
            notices.add(f"could not start a second Python, so a kill would have left {target} partial until a rerun")
        yield


def _start(work_folder: Path, target: Path) -> "subprocess.Popen[bytes]":
    detached: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        detached = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    # It imports dain from where this process did, and nothing from the working folder.
    import_paths = [str(Path(__file__).parents[3]), *filter(None, map(str, sys.path))]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, work_folder, target],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(import_paths)},
        **detached,
    )


def _watch(work_folder: Path, target: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It ends by itself, as soon as the run does.
    if hasattr(os, "fork") and os.fork():
        os._exit(0)  # Once orphaned, it survives a kill of the run's whole process tree.
    os.write(sys.stdout.fileno(), _READY)
    if sys.stdin.buffer.readline() != _DISMISSED and is_half_published(work_folder):
        lock = filelock.FileLock(work_folder / LOCK)
        with contextlib.suppress(filelock.Timeout), lock.acquire(_SECONDS_FOR_THE_LOCK, poll_interval=0.002):
            roll_back(work_folder, target)


if __name__ == "__main__":
    _watch(*map(Path, sys.argv[1:]))

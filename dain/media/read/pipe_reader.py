"""The bytes of a pipe."""

import concurrent.futures
import contextlib
import contextvars
import os
import shutil
import tempfile
import threading
from pathlib import Path
from typing import IO, Any

MOST_HEADER_BYTES = 64 << 20
_SHARE_OF_FREE_SPACE = 1 / 4


class PipeReader:
    """Counts the bytes that it reads, because a pipe has no size. It keeps a copy in `folder`, while there is room."""

    def __init__(self, descriptor: int, folder: Path | None) -> None:
        self.copy: IO[bytes] | None = None  # It has no name, so not even a kill leaves it behind.
        self._room = 0.0
        if folder:
            with contextlib.suppress(OSError):
                self._room = shutil.disk_usage(folder).free * _SHARE_OF_FREE_SPACE
                self.copy = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._descriptor = descriptor
        self._peeked = b""
        self.count = 0
        self._header: list[bytes] | None = []

    def peek(self, size: int) -> bytes:
        """The next bytes, which `read` will give again. They are fewer only at the end, or beyond any header's size."""
        size = min(size, MOST_HEADER_BYTES)
        while len(self._peeked) < size and (more := os.read(self._descriptor, size - len(self._peeked))):
            self._peeked += more
        return self._peeked[:size]

    def read(self, size: int) -> bytes:
        content = self._peeked[:size] or os.read(self._descriptor, size)
        self._peeked = self._peeked[size:]
        self.count += len(content)
        if self._header is not None and self.count <= MOST_HEADER_BYTES:
            self._header.append(content)
        if self.copy:
            try:
                self.copy.write(content)
            except OSError:
                self._room = 0
            if self.count > self._room:
                self.discard_copy()
        return content

    def discard_copy(self) -> None:
        copy, self.copy = self.copy, None
        if copy:
            with contextlib.suppress(OSError):
                copy.close()

    def take_header(self) -> bytes:
        """What has been read so far. Later bytes are not kept."""
        header, self._header = b"".join(self._header or ()), None
        return header


def interruptible(function: Any, *arguments: Any) -> Any:
    """Calls in another thread, because Ctrl-C cannot get out of FFmpeg while it waits on a pipe."""
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def call() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True).start()
    return outcome.result()

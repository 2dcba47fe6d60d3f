"""Where a muxer's bytes go: a file, a trial in memory, or standard output. The pixel aspect is mended on the way."""

import contextlib
import io
import os
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dain.errors import DainError
from dain.media.containers import MP4, MXF, WEBM, Y4M
from dain.media.ffmpeg import file_url

from .headers.aspect import tag_matroska, tag_mp4, tag_mxf, y4m_with_aspect
from .video.encoding import Encoding

_STANDARD_OUTPUT = 1
_HEADER_BYTES = 2**25  # The header of a subtitle track may hold whole fonts.


class Sink:
    """Give `target` to the muxer. With no `file`, the bytes go to standard output."""

    def __init__(self, file: Path | io.BytesIO | None, encoding: Encoding) -> None:
        self._file = file
        self._container, self._picture = encoding.container, encoding.picture
        self._needs_aspect = encoding.picture.pixel_aspect is not None
        self._unsent: list[bytes] = []
        self._descriptor: int | None = None
        # Pipes are written from Python, where Ctrl-C can end a wait for a reader that has stalled.
        if file is None:
            self._descriptor = _STANDARD_OUTPUT
        elif isinstance(file, Path) and self._container == Y4M and self._needs_aspect:  # Its header may grow.
            self._descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), 0o666)
        self.target: Any = file_url(file) if isinstance(file, Path) else file
        if self._descriptor is not None:
            self.target = types.SimpleNamespace(write=self._unsent.append)

    def send(self) -> None:
        """Passes on what the muxer has written so far."""
        if self._descriptor is None or not self._unsent or (self._needs_aspect and not self._mend_unsent()):
            return
        for chunk in self._unsent:
            rest = memoryview(chunk)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        self._unsent.clear()

    def finish(self) -> None:
        """After the muxer has closed, since it writes a file's header a second time."""
        self.send()
        if self._needs_aspect and self._container.is_matroska:
            with self._content() as content:
                if not tag_matroska(content, self._picture, is_webm=self._container == WEBM):
                    raise DainError("the tracks' headers are too large to be tagged with the pixel aspect")
        elif self._needs_aspect and self._container in (MP4, MXF) and self._picture.pixel_aspect != 1:
            with self._content() as content:
                (tag_mp4 if self._container == MP4 else tag_mxf)(content, self._picture)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None and self._file is not None:
            os.close(descriptor)

    def _mend_unsent(self) -> bool:
        """False while the header is not all there."""
        start = bytearray().join(self._unsent)
        if self._container == Y4M:
            self._unsent[:] = [y4m_with_aspect(bytes(start), self._picture)]
        elif tag_matroska(memoryview(start), self._picture, is_webm=False):
            self._unsent[:] = [bytes(start)]
        else:
            return False
        self._needs_aspect = False
        return True

    @contextlib.contextmanager
    def _content(self) -> Iterator[memoryview]:
        if isinstance(self._file, io.BytesIO):
            with self._file.getbuffer() as content:
                yield content
        elif self._file:
            with self._file.open("r+b") as file:
                start = bytearray(file.read(_HEADER_BYTES))
                yield memoryview(start)
                file.seek(0)
                file.write(start)

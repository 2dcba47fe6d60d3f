"""Where a muxer's bytes go: a file, a trial in memory, or standard output. It completes the header on the way."""

import contextlib
import io
import os
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import OutputContainer

from dain.errors import DainError
from dain.media.containers import MOV, MXF, WEBM, Y4M
from dain.media.ffmpeg import file_url
from dain.media.metadata import Metadata

from .headers.aspect import tag_mxf, y4m_with_aspect
from .headers.matroska import MatroskaAdditions
from .headers.mp4 import Mp4Additions
from .live_matroska import Spacers
from .video.encoding import Encoding

_STANDARD_OUTPUT = 1
_HEADER_BYTES = 2**25  # The header of a subtitle track may hold whole fonts.


class Sink:
    """Give `target` to the muxer. With no `file`, the bytes go to standard output."""

    def __init__(self, file: Path | io.BytesIO | None, encoding: Encoding) -> None:
        self._file = file
        self._container, self._picture = encoding.container, encoding.picture
        self._y4m_needs_aspect = self._container == Y4M and self._picture.pixel_aspect is not None
        self._matroska: MatroskaAdditions | None = None
        self._mp4: Mp4Additions | None = None
        self.spacers: Spacers | None = None  # If the muxer writes any.
        self.takes_raw_frames = False  # It does once the header of a y4m stream has passed through `send`.
        self._unsent: list[bytes] = []
        self._descriptor: int | None = None
        # Pipes are written from Python, where Ctrl-C can end a wait for a reader that has stalled.
        if file is None:
            self._descriptor = _STANDARD_OUTPUT
        elif isinstance(file, Path) and self._y4m_needs_aspect:  # Its header may grow.
            self._descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), 0o666)
        self.target: Any = file_url(file) if isinstance(file, Path) else file
        if self._descriptor is not None:
            self.target = types.SimpleNamespace(write=self._unsent.append)

    def reserve(self, output: OutputContainer, metadata: Metadata) -> None:
        """Makes room for the additions to the header. Call it when all streams have their tags."""
        if self._container.is_matroska:
            self._matroska = MatroskaAdditions(output, self._picture, metadata, is_webm=self._container == WEBM)
        elif self._container.is_mp4:
            self._mp4 = Mp4Additions(output, self._picture, metadata, is_mov=self._container == MOV)

    def send(self) -> None:
        """Passes on what the muxer has written so far."""
        if self._descriptor is None or not self._unsent or not self._complete_unsent_header():
            return
        for chunk in self.spacers.cut_from(b"".join(self._unsent)) if self.spacers else self._unsent:
            self._write(memoryview(chunk))
        self._unsent.clear()
        self.takes_raw_frames = self._container == Y4M

    def send_raw_frame(self, packet: av.Packet) -> None:
        """Writes it as the y4m muxer would, which hands each frame to Python in a hundred copied pieces."""
        self._write(memoryview(b"FRAME\n"))
        self._write(memoryview(packet))

    def _write(self, rest: memoryview) -> None:
        assert self._descriptor is not None
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def finish(self) -> None:
        """After the muxer has closed, since it writes a file's header a second time."""
        self.send()
        if self._matroska:
            with self._start_of_file() as start:
                if not self._matroska.apply(start):
                    raise DainError("the tracks' headers are too large to be completed")
        elif self._mp4:
            with self._opened() as file:
                self._mp4.apply(file)
        elif self._container == MXF and self._picture.pixel_aspect not in (None, 1):
            with self._start_of_file() as start:
                tag_mxf(start, self._picture)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None and self._file is not None:
            os.close(descriptor)

    def _complete_unsent_header(self) -> bool:
        """False while the header is not all there."""
        if self._y4m_needs_aspect:
            self._unsent[:] = [y4m_with_aspect(b"".join(self._unsent), self._picture)]
        elif self._matroska:
            start = bytearray().join(self._unsent)
            if not self._matroska.apply(memoryview(start)):
                return False
            self._unsent[:] = [bytes(start)]
        self._y4m_needs_aspect, self._matroska = False, None
        return True

    def _opened(self) -> contextlib.AbstractContextManager[BinaryIO]:
        assert self._file is not None
        return self._file.open("r+b") if isinstance(self._file, Path) else contextlib.nullcontext(self._file)

    @contextlib.contextmanager
    def _start_of_file(self) -> Iterator[memoryview]:
        """What the caller changes in it is written back."""
        with self._opened() as file:
            file.seek(0)
            start = bytearray(file.read(_HEADER_BYTES))
            yield memoryview(start)
            file.seek(0)
            file.write(start)

"""Packets to a file, a pipe or a folder of images."""

import contextlib
import io
import os
import types
from abc import ABC, abstractmethod
from fractions import Fraction
from pathlib import Path

import av

from dain.errors import InputError
from dain.media.containers import GIF, Y4M
from dain.media.ffmpeg import TAG_ERRORS, captured_log, file_url
from dain.media.naming import NumberedName
from dain.media.signature import signature
from dain.media.source import Source
from dain.notices import Notices

from .aspect import set_pixel_aspect
from .carry import Carrier
from .encoding import Encoding
from .tracks import Part

_STANDARD_OUTPUT = 1


class Muxer(ABC):
    """Takes the video's packets, either from `context` or from encoders that were set up just like it."""

    context: av.VideoCodecContext

    @abstractmethod
    def write(self, packet: av.Packet) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Completes the output."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of the output, complete or not."""


class ContainerMuxer(Muxer):
    """Writes to `path`, or else to standard output. The header is written at once, so that it fails at once."""

    def __init__(
        self, path: Path | None, encoding: Encoding, source: Source, part: Part, lossless: bool, notices: Notices
    ) -> None:
        container = encoding.container
        self._part = part
        self._time_base = encoding.pacing.time_base
        # Pipes are written from Python, where Ctrl-C can end a wait for a reader that has stalled.
        self._unsent: list[bytes] = []
        target = file_url(path) if path else types.SimpleNamespace(write=self._unsent.append)
        options = {"movflags": "+faststart", "movie_timescale": "90000"} if container.is_mp4 else {}
        options |= {"strict": "unofficial"} if container == Y4M else {}
        options |= _gif_loop(source) if container == GIF else {}
        self._output = av.open(target, "w", container.muxer, container_options=options, metadata_errors=TAG_ERRORS)
        self._feed = source.open_tracks()
        self._carrier = self._feed and Carrier(self._feed, self._output, container, part, notices)
        try:
            self._add_video(encoding, notices)
            if self._carrier:
                self._carrier.add_streams(lossless)
            self._stream.metadata["encoder"] = signature(next(iter(source.files), None))
            self._write_header(container.label)
        except BaseException:
            self.close()
            raise

    def _add_video(self, encoding: Encoding, notices: Notices) -> None:
        self._stream = self._output.add_stream(encoding.codec, encoding.pacing.rate, time_base=self._time_base)
        assert isinstance(self._stream, av.VideoStream)
        self.context = encoding.configure(self._stream.codec_context)
        self._stream.set_display_matrix(encoding.picture.display_matrix)
        aspect = encoding.picture.pixel_aspect
        if aspect and not set_pixel_aspect(self._stream, aspect) and aspect != 1 and not encoding.container.is_mp4:
            notices.add(f"this build of PyAV cannot tag the container with the pixel aspect {aspect}")

    def _write_header(self, label: str) -> None:
        with captured_log() as log:
            try:
                self._output.start_encoding()
            except (av.ArgumentError, av.InvalidDataError, av.PatchWelcomeError, av.ExperimentalError) as error:
                raise InputError(f"cannot make this {label}: {log[0][2].strip() if log else error.strerror}") from error

    def write(self, packet: av.Packet) -> None:
        self._carry(self._part.time_map.source_time((packet.dts or 0) * self._time_base))
        packet.stream, packet.time_base = self._stream, self._time_base
        self._output.mux(packet)
        self._send()

    def finish(self) -> None:
        self._carry(None)
        self._output.close()
        self._send()

    def close(self) -> None:
        with contextlib.suppress(av.FFmpegError):
            self._output.close()
        if self._feed:
            self._feed.close()

    def _carry(self, until: Fraction | None) -> None:
        for packet in self._carrier.packets(until) if self._carrier else ():
            self._output.mux(packet)

    def _send(self) -> None:
        for chunk in self._unsent:
            rest = memoryview(chunk)
            while rest:
                rest = rest[os.write(_STANDARD_OUTPUT, rest) :]
        self._unsent.clear()


def _gif_loop(source: Source) -> dict[str, str]:
    """How often a GIF repeats, which FFmpeg does not pass on. Other sources loop for ever."""
    if source.codec_name != "gif" or not source.files:
        return {}
    with source.files[0].open("rb") as file:
        _, found, rest = file.read(io.DEFAULT_BUFFER_SIZE).partition(b"NETSCAPE2.0\x03\x01")
    return {"loop": str(int.from_bytes(rest[:2], "little")) if found else "-1"}


class ImageMuxer(Muxer):
    """Numbers the images from 1."""

    def __init__(self, folder: Path, names: NumberedName, encoding: Encoding, source: Source, notices: Notices) -> None:
        self._folder = folder
        self._names = names
        self._count = 0
        self.context = encoding.new_context()
        self.context.open()
        folder.mkdir()
        if feed := source.open_tracks():
            with contextlib.closing(feed):
                if kinds := {stream.type for stream in feed.container.streams} - {"video"}:
                    notices.add(f"dropped the {' and '.join(sorted(kinds))} tracks, which cannot go into images")
        if not encoding.pacing.constant:
            notices.add("the frame rate varies, and images hold no times; --fps spaces them evenly")

    def write(self, packet: av.Packet) -> None:
        self._count += 1
        (self._folder / self._names.format(self._count)).write_bytes(memoryview(packet))

    def finish(self) -> None:
        """Each image is complete once it is written."""

    def close(self) -> None:
        """No file stays open."""

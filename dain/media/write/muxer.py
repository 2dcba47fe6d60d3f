"""Packets to an output, and to FFmpeg's containers in particular."""

import contextlib
import functools
import io
from abc import ABC, abstractmethod
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av

from dain.cancellation import check_cancelled
from dain.errors import InputError
from dain.media.captions import FIELD_1, FIELD_2
from dain.media.containers import GIF, MXF, Y4M
from dain.media.extent import Extent
from dain.media.ffmpeg import TAG_OPTIONS, captured_log, copy_packet, error_cause, is_rewritten
from dain.media.formats import gif, icc
from dain.media.signature import Signature
from dain.media.source import Source, TrackReader
from dain.notices import Notices

from . import live_matroska
from .headers.aac import add_aac_header
from .kept_metadata import drop_captions, kept_metadata
from .remux import Remuxer
from .sink import Sink
from .text.captions import CaptionFeed, CaptionInserter, holds_captions
from .text.chapters import place_chapters
from .text.timecode_tags import tags_whole_file, timecode_tags
from .track_methods import TrackMethod
from .tracks import Part
from .video.encoding import Encoding
from .video.priority import same_priority
from .video_streams import TrackLength, add_video_stream


class OutputPlan(NamedTuple):
    source: Source
    encoding: Encoding
    part: Part
    methods: dict[int, TrackMethod]  # By the source's stream.
    signature: Signature = Signature()
    is_live: bool = False


class Muxer(ABC):
    """Takes the video's packets, either from `context` or from encoders that were set up just like it."""

    context: av.VideoCodecContext

    @property
    def planned(self) -> list[Extent]:
        """What the tracks beside the video should come to, by the source's packets."""
        return []

    @abstractmethod
    def write(self, packet: av.Packet) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Completes the output."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of the output, complete or not."""


class ContainerMuxer(Muxer):
    """Writes to `file`, or else to standard output. The header is written at once, so that it fails at once."""

    def __init__(
        self, file: Path | io.BytesIO | None, plan: OutputPlan, reader: TrackReader | None, notices: Notices
    ) -> None:
        source, encoding, methods, self._part = plan.source, plan.encoding, plan.methods, plan.part
        container = encoding.container
        self._plan, self._notices = plan, notices
        self._time_base = encoding.pacing.time_base
        self._captions: CaptionInserter | None = None
        self._drops_captions = False
        self._may_add_captions = isinstance(file, Path) and container.audio_encoder is not None
        self._sink = Sink(file, encoding)
        self._track_length = TrackLength() if container.is_mp4 else None
        self._held: av.Packet | None = None
        self._end_tick, self._ends_with_pictures = 0, container == MXF
        # Moving MP4's index to the front opens the file again, by its name.
        options = {"movflags": "+faststart" if isinstance(file, Path) else "0", "movie_timescale": "90000"}
        options["max_interleave_delta"] = str(2 * av.time_base)  # Pictures wait so long for a sparse track.
        options = options if container.is_mp4 else {}
        options |= {"strict": "unofficial"} if container == Y4M else {}
        options |= {"loop": str(_gif_repeats(source.plays))} if container == GIF else {}
        needs_spacers = plan.is_live and file is None and container.is_matroska
        options |= live_matroska.OPTIONS if needs_spacers else {}
        self._output = av.open(self._sink.target, "w", container.muxer, container_options=options, **TAG_OPTIONS)
        self._remuxer = reader and Remuxer(reader, self._output, container, self._part, notices)
        try:
            metadata = kept_metadata(source, encoding, notices)
            self._stream = add_video_stream(self._output, encoding)
            self.context = self._stream.codec_context
            self._sink.spacers = live_matroska.Spacers(self._stream, encoding) if needs_spacers else None
            for name, value in timecode_tags(source, encoding, notices).tags.items():
                (self._output if name in tags_whole_file(encoding) else self._stream).metadata[name] = value
            if self._remuxer:
                self._remuxer.add_streams(methods)
            for sound in self._output.streams.audio if file is None else ():
                add_aac_header(sound.codec_context)
            self._stream.metadata["encoder"] = str(plan.signature)
            if metadata.stereo_mode and container.is_matroska:
                self._stream.metadata["stereo_mode"] = metadata.stereo_mode
            self._output.set_chapters(place_chapters(metadata.chapters, self._part))
            self._add_captions()
            self._sink.reserve(self._output, self._remuxer.renumbered(metadata) if self._remuxer else metadata)
            self._gif_extensions = self._tags_for_gif(metadata.icc_profile) if container == GIF else b""
            self._write_header(container.label)
        except BaseException:
            self.close()
            raise

    def _add_captions(self) -> None:
        source, encoding = self._plan.source, self._plan.encoding
        remuxer, has_cea_608 = self._remuxer, bool(source.captions.types & {FIELD_1, FIELD_2})
        wants_track = not holds_captions(encoding.codec) or (remuxer and remuxer.keeps_caption_track)
        feed = functools.partial(CaptionFeed, source.captions, encoding.pacing, self._part, source.first, source.end)
        is_ancillary = encoding.container == MXF and source.captions.types and not holds_captions(encoding.codec)
        if remuxer and (is_ancillary or remuxer.keeps_ancillary_data):
            remuxer.add_ancillary_data(feed() if source.captions.types else None, encoding.pacing.rate)
        if remuxer and wants_track and has_cea_608 and encoding.container.subtitle_encoder:
            remuxer.add_captions(source.captions, encoding.codec)
        elif holds_captions(encoding.codec):
            self._captions = CaptionInserter(feed(), encoding.codec)
        elif not is_ancillary:
            self._drops_captions = True
            drop_captions(source, encoding, self._notices)

    def _tags_for_gif(self, profile: bytes | None) -> bytes:
        comments = (
            gif.comment_extension(text) for key, text in self._output.metadata.items() if key.lower() == "comment"
        )
        return b"".join([icc.gif_extension(profile) if profile else b"", *comments])

    def _write_header(self, label: str) -> None:
        with captured_log() as log, same_priority():
            try:
                self._output.start_encoding()
            except (av.ArgumentError, av.InvalidDataError, av.PatchWelcomeError, av.ExperimentalError) as error:
                raise InputError(f"cannot make this {label}: {error_cause(log, error)}") from error

    @property
    def planned(self) -> list[Extent]:
        return self._remuxer.planned if self._remuxer else []

    def write(self, packet: av.Packet) -> None:
        if self._captions:
            packet = self._captions.insert(packet)
        if self._gif_extensions:
            packet = copy_packet(packet, gif.with_extensions(bytes(packet), self._gif_extensions))
            self._gif_extensions = b""
        if self._track_length:
            self._track_length.see(packet)
            held, self._held = self._held, packet
            if held is None:
                return
            packet = held
        self._mux(packet)

    def _mux(self, packet: av.Packet) -> None:
        time = self._part.time_map.source_time((packet.dts or 0) * self._time_base)
        self._end_tick = max(self._end_tick, (packet.pts or 0) + (packet.duration or 0))
        packet.stream, packet.time_base = self._stream, self._time_base
        # The picture goes first. While FFmpeg waits for VP9's next one, it would keep all the sound of a still.
        spacers = self._sink.spacers.after(packet) if self._sink.spacers else []
        (self._sink.send_raw_frame if self._sink.takes_raw_frames else self._output.mux)(packet)
        self._remux(time)
        self._output.mux(spacers)
        self._sink.send()

    def finish(self) -> None:
        if self._track_length and self._held is not None:
            self._held.duration = self._track_length.rest_after(self._held)
            self._mux(self._held)
        end = self._part.time_map.source_time(self._end_tick * self._time_base)
        if self._remuxer and self._part.ends_with_video and self._plan.source.end is None:
            self._remuxer.end_at(end)
        if self._ends_with_pictures:
            self._remux(end)
        self._remux(None)
        self._output.close()
        check_cancelled()  # The sink opens the file by its name, which may be another run's by now.
        self._sink.finish()
        if self._drops_captions:
            if self._plan.source.captions.types & {FIELD_1, FIELD_2} and self._may_add_captions:
                self._plan.source.start_again_as_file()  # They began too late for a track of their own.
            drop_captions(self._plan.source, self._plan.encoding, self._notices)

    def close(self) -> None:
        with contextlib.suppress(av.FFmpegError):
            self._output.close()
        self._sink.close()

    def _remux(self, until: Fraction | None) -> None:
        for packet in self._remuxer.packets(until) if self._remuxer else ():
            self._output.mux(packet)
            self._sink.send()


def _gif_repeats(plays: int) -> int:
    """GIF does not count the first showing. 0 is for ever, and FFmpeg takes -1 for never."""
    return -1 if plays == 1 else min(max(plays - 1, 0), 0xFFFF)


def drop_tracks(reader: TrackReader | None, holder: str, notices: Notices) -> None:
    """For an output that holds nothing but pictures."""
    if reader:
        streams = (stream for stream in reader.container.streams if not is_rewritten(stream))
        kinds = {str(stream.type) for stream in streams} - {"video"}
        kinds |= {"further video" for video in reader.videos.values() if video is None or video.packets}
        if kinds:
            notices.add(f"dropped the {' and '.join(sorted(kinds))} tracks, which cannot go into {holder}")
        reader.close()  # A pipe's reader would gather packets that nobody takes.

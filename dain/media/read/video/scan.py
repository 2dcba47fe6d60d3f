"""Reads a file's packets without decoding them: its times, its keyframes, its identity, and any damage."""

import bisect
import contextlib
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from dain.errors import InputError
from dain.media.captions import CaptionLog
from dain.media.ffmpeg import Log, alpha_stream, captured_log, further_videos, stream_of
from dain.media.formats import gif
from dain.media.read.edit_lists import EditLists
from dain.media.read.metadata.captions import CaptionScan
from dain.media.read.metadata.side_data import is_enhancement_layer
from dain.media.read.opening import (
    check_not_encrypted,
    count_new_streams,
    demux,
    main_video,
    open_file,
    open_logged,
    options_for_late_streams,
)
from dain.media.sound_survey import SoundSurvey
from dain.media.video_survey import VideoSurvey
from dain.timing.clock import Clock

from .alpha import is_alpha_track
from .decoder import TickedFrame, decode
from .discontinuities import DiscontinuityFixer, Shifts
from .format_changes import FormatChange, FormatSurvey
from .frame_times import FrameTimes, Keyframe, lacks_display_times, time_early_frames
from .lossless import LosslessSurvey
from .truncation import TruncationCheck

_TRIAL_FRAMES = 64
_UNKNOWN_FIELD_ORDER, _PROGRESSIVE = 0, 1
# The demuxer may flag a packet as corrupt up to this many video packets before the break that caused it.
_PACKETS_IN_THE_PARSER = 3


class Damage(NamedTuple):
    time: Fraction
    cause: str


@dataclass(frozen=True)
class Scan:
    video_index: int
    clock: Clock
    ticks: np.ndarray  # Of the frames, rising.
    end: Fraction
    keyframes: list[Keyframe]  # Those at which decoding can begin.
    damage: Damage | None
    gap: Fraction | None  # Where a constant-rate MPEG-TS first skips a frame.
    digest: str
    is_lossless: bool
    in_decoding_order: bool  # The packets' times only count them, so frames get the times in display order.
    first_join: Fraction | None
    edits: EditLists
    video_shifts: Shifts
    sounds: dict[int, SoundSurvey]
    videos: dict[int, VideoSurvey]  # Of the further video tracks.
    captions: CaptionLog | None  # None if only decoding the video gives them.
    formats: list[FormatChange]  # Empty if the format never changes.
    open_options: dict[str, str] | None  # With which FFmpeg finds streams that begin late.
    unreachable_streams: int  # Those that begin too late even so.

    def time(self, index: int) -> Fraction:
        return self.clock.seconds(self.ticks[index]) if index < len(self.ticks) else self.end

    def index(self, time: Fraction) -> int:
        """The first frame at or after `time`."""
        return bisect.bisect_left(range(len(self.ticks)), time, key=self.time)


def scan_file(path: Path, open_options: dict[str, str] | None = None, index: int | None = None) -> Scan:
    """Of the main video track, or of the one with this `index`."""
    with captured_log() as log, open_logged(path, log, open_options) as container:
        video = main_video(container, path, index)
        index, videos = video.index, _video_surveys(path, container, video)
        frames = FrameTimes(container, video, _may_split_fields(path, video), _early_ticks(path, video))
        joins, formats = DiscontinuityFixer(container, video.index), FormatSurvey(container, video)
        lossless, edits = LosslessSurvey(video), EditLists(path, container)
        truncation, finder = TruncationCheck(container, video), _DamageFinder(container, video, log)
        sounds = {stream.index: SoundSurvey(stream) for stream in container.streams.audio}
        captions, has_display_times = CaptionScan(container, video), not lacks_display_times(container, video)
        for packet in joins.mend(finder.packets()):
            finder.see(packet, truncation)
            if packet.size or packet.dts is not None:
                truncation.see(packet)
            if not edits.places(packet):
                continue
            captions.see(packet)
            if packet.size and packet.stream_index == video.index:
                check_not_encrypted(packet, path)
                frames.add(packet)
                formats.add(packet)
                lossless.add(packet)
            elif packet.size and packet.stream_index in sounds:
                sounds[packet.stream_index].add(packet)
            elif packet.size and packet.stream_index in videos:
                videos[packet.stream_index].add(packet)
        new_streams = count_new_streams(container)
        if open_options is None and (new_streams or _has_unknown_sound(container, sounds)):
            return scan_file(path, options_for_late_streams(container), index)
        damage = finder.damage(truncation)
        if cause := truncation.shortfall(container.size or 0) or (
            container.format.name == "gif" and _gif_shortfall(path)
        ):
            damage = damage or Damage(truncation.video_end, cause)
        if frames.is_empty:
            raise InputError(f"{path} is truncated or damaged: it holds no frames")
        if finder.while_opening and not damage:
            damage = Damage(frames.longest_gap(), finder.while_opening)
        ticks = frames.ticks()
        clock, end = frames.clock_and_end(ticks, not damage, edits.end_tick(index))
        skips = np.diff(ticks) > 1.75 * frames.step
        is_broadcast = container.format.name == "mpegts" and 0 < skips.sum() <= len(ticks) / 4
        never_reorders = frames.never_reorders
        changes = formats.changes() if formats.may_change else []
        # A palette may come only with the first frame, or wherever it changes. A seek would pass over it.
        has_palette = bool(video.codec_context.format and video.codec_context.format.has_palette)
    in_decoding_order = never_reorders and _comes_out_reordered(path, index)
    return Scan(
        video_index=index,
        clock=clock,
        ticks=ticks,
        end=end,
        keyframes=[]
        if in_decoding_order or has_palette
        else sorted(frames.keyframes, key=lambda keyframe: keyframe.tick),
        damage=damage,
        gap=clock.seconds(ticks[skips.argmax()]) if is_broadcast else None,
        digest=frames.digest,
        is_lossless=lossless.is_lossless,
        in_decoding_order=in_decoding_order,
        first_join=joins.first,
        edits=edits,
        video_shifts=joins.video_shifts,
        sounds=sounds,
        videos=videos,
        captions=captions.log(clock, has_display_times and not in_decoding_order),
        formats=changes if len(changes) > 1 else [],
        open_options=open_options,
        unreachable_streams=new_streams,
    )


def _video_surveys(path: Path, container: InputContainer, video: av.VideoStream) -> dict[int, VideoSurvey]:
    grey = alpha_stream(video)
    others = further_videos(video) + ([grey] if grey and not is_alpha_track(path, grey.id) else [])
    return {other.index: VideoSurvey(is_enhancement_layer(container, other)) for other in others}


def _has_unknown_sound(container: InputContainer, sounds: dict[int, SoundSurvey]) -> bool:
    """Whether a sound track's first packet comes after the part that FFmpeg looked at while opening."""
    tracks = (stream for stream in container.streams.audio if stream.codec_context and sounds[stream.index].packets)
    return any(not stream.codec_context.sample_rate for stream in tracks)


def _early_ticks(path: Path, opened: av.VideoStream) -> list[int]:
    if opened.container.format.name.startswith("matroska"):
        with open_file(path) as container, contextlib.suppress(av.FFmpegError):
            video = main_video(container, path, opened.index)
            return time_early_frames(container, video, (packet for packet in demux(container, video) if packet.size))[0]
    return []


def _first_frames(path: Path, index: int | None) -> Generator[TickedFrame, None, None]:
    # Damage is the scan's to report.
    with open_file(path) as container, contextlib.suppress(av.FFmpegError):
        video = main_video(container, path, index)
        packets = itertools.islice(demux(container, video), _TRIAL_FRAMES)
        yield from decode(container, video, packets, lambda *_: None, threaded=False)


def _comes_out_reordered(path: Path, index: int | None) -> bool:
    """Whether decoded frames have falling times, as when a raw stream with B-frames was muxed without timestamps."""
    ticks = [tick for tick, _ in _first_frames(path, index)]
    return ticks != sorted(ticks)


def _may_split_fields(path: Path, video: av.VideoStream) -> bool:
    """Whether a field may have a packet of its own. Only interlaced H.264 comes out of FFmpeg that way."""
    context = video.codec_context
    if context.codec.canonical_name != "h264" or context.field_order != _UNKNOWN_FIELD_ORDER:
        return context.codec.canonical_name == "h264" and context.field_order != _PROGRESSIVE
    with contextlib.closing(_first_frames(path, video.index)) as frames:
        return any(frame.interlaced_frame for _, frame in itertools.islice(frames, 1))


class _DamageFinder:
    """Watches FFmpeg's errors and packet flags, and its log, the only place where Matroska's demuxer shows damage."""

    def __init__(self, container: InputContainer, video: av.VideoStream, log: Log) -> None:
        self._container = container
        self._video_index = video.index
        self._is_transport = container.format.name == "mpegts"
        self._checked_types = ("audio",) if self._is_transport else ("audio", "video")
        self._log = log
        self._damage: Damage | None = None
        self._suspected: Damage | None = None
        self._packets_since_suspicion = 0
        self._failure: str | None = None
        # Opening reads ahead, so this damage may lie anywhere in the first seconds.
        self.while_opening = self._matroska_error()

    def packets(self) -> Iterator[av.Packet]:
        try:
            yield from demux(self._container)
        except av.FFmpegError as error:
            self._failure = str(error.strerror)

    def see(self, packet: av.Packet, truncation: TruncationCheck) -> None:
        is_video = packet.stream_index == self._video_index
        if cause := self._matroska_error():
            self._damage = self._damage or Damage(truncation.video_end, cause)
        # A broadcast's other channels are only copied, and each breaks off where recordings were joined.
        if packet.size and packet.is_corrupt and (is_video or stream_of(packet).type in self._checked_types):
            damage = Damage(truncation.video_end, f"a packet of its {stream_of(packet).type} is incomplete")
            if not (is_video and self._is_transport):
                self._damage = self._damage or damage
            elif not self._suspected:
                self._suspected, self._packets_since_suspicion = damage, 0
        # Where transport streams were joined, the continuity counter breaks just before a keyframe. That is harmless.
        if self._suspected and is_video and packet.size:
            self._packets_since_suspicion += 1
            if packet.is_keyframe and self._packets_since_suspicion > 1:
                self._suspected = None
            elif self._packets_since_suspicion > _PACKETS_IN_THE_PARSER:
                self._damage, self._suspected = self._damage or self._suspected, None

    def damage(self, truncation: TruncationCheck) -> Damage | None:
        return (
            self._damage or self._suspected or (Damage(truncation.video_end, self._failure) if self._failure else None)
        )

    def _matroska_error(self) -> str | None:
        for _, name, text in self._log.take():
            if name.startswith("matroska"):
                return text.strip()
        return None


def _gif_shortfall(path: Path) -> str | None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        return None if gif.has_trailer(file.read()) else "its end is missing"

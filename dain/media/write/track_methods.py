"""Chooses whether each track beside the main video is copied, converted or dropped, by a trial of its first packets."""

import contextlib
import dataclasses
import functools
import io
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import OutputContainer

from dain.errors import InputError
from dain.media.containers import MOV, MP4, MXF, Container
from dain.media.ffmpeg import TAG_OPTIONS, captured_log, copy_packet, error_cause, is_caption_track
from dain.media.sound_survey import SoundSurvey
from dain.media.source import Source, TrackReader
from dain.media.video_survey import VideoSurvey
from dain.options import Settings

from .sound.channels import same_speakers
from .sound.conversion import SoundConversion
from .sound.copied import CopiedSound
from .sound.encoded import EncodedSound
from .sound.mxf import MxfSound
from .text.subtitles import ConvertedSubtitles, CopiedSubtitles, SequentialSubtitles, decoder_of
from .tracks import Part, TimedMetadata, Track, track_label
from .video_streams import CopiedVideo

_TRIAL_SECONDS = Fraction(1, 4)


class TrackMethod(NamedTuple):
    """How one track gets into the output, and what the user is told. With no `make`, it is dropped."""

    make: Callable[[Any, OutputContainer, Part], Track] | None
    notice: str | None = None
    is_rendered: bool = False  # A further video that the job interpolates, and only then can make.


def trial_part(part: Part, packets: list[av.Packet]) -> Part:
    """A short part that begins with these packets, at the job's speed."""
    times = [packet.pts * packet.time_base for packet in packets if packet.pts is not None]
    origin = times[0] if times else part.origin
    time_map = dataclasses.replace(part.time_map, origin=origin)
    return Part(time_map, None, origin + _TRIAL_SECONDS / max(Fraction(1), time_map.slowest))


class MethodChooser:
    def __init__(
        self, samples: TrackReader, source: Source, container: Container, part: Part, settings: Settings
    ) -> None:
        self._samples = samples
        self._packets = list(samples.until(None))
        self._name, self._rate = source.name, source.clock.moving_rate
        self._ambisonics = source.metadata.ambisonics
        self._data_entries = source.metadata.data_entries
        self._webvtt_streams = source.metadata.webvtt_streams
        self._container = container
        self._part = part
        self._settings = settings

    def choose(self) -> dict[int, TrackMethod]:
        """By stream. A track with no entry has no place in this kind of output."""
        if not self._container.audio_encoder:
            return {}
        streams = self._samples.container.streams
        methods = {stream.index: self._sound(stream) for stream in streams.audio}
        is_silent = not any(method.make for method in methods.values())
        for stream in streams.audio:
            # Phones record a spatial track, in a codec that FFmpeg lacks, beside their ordinary one.
            may_go = self._is_empty(stream) or (stream.codec_context is None and not is_silent)
            if not methods[stream.index].make and not may_go and not self._settings.allow_damage:
                cause = str(methods[stream.index].notice).removeprefix("dropped ")
                raise InputError(f"cannot keep the sound of {self._name}: {cause}; --allow-damage goes on without it")
        methods |= dict.fromkeys(self._data_entries if self._container.is_mp4 else (), TrackMethod(TimedMetadata))
        return methods | {stream.index: method for stream in streams.subtitles if (method := self._subtitles(stream))}

    def further_videos(self, is_piped: bool) -> dict[int, TrackMethod]:
        if not self._container.is_mp4 and not self._container.is_matroska:
            return {}
        streams, videos = self._samples.container.streams, self._samples.videos.items()
        return {index: self._video(streams[index], survey, is_piped) for index, survey in videos}

    def _video(self, stream: Any, survey: VideoSurvey | None, is_piped: bool) -> TrackMethod:
        """Moving pictures get new frames too. Thumbnails, other stills and a broadcast's other channels are copied."""
        label = track_label(stream)
        if survey and not survey.packets:
            return TrackMethod(None, f"dropped {label}, which is empty")
        if stream.codec_context is None:
            return TrackMethod(None, f"dropped {label}, whose codec is not known here")
        if survey and survey.is_enhancement_layer:
            return TrackMethod(None, f"dropped {label}, Dolby Vision's enhancement layer, which new frames lack")
        is_broadcast = self._samples.container.format.name == "mpegts"
        moves = not is_broadcast and not (survey and survey.is_slower_than(self._rate / 2))
        fits = not self._failure(stream, CopiedVideo)
        if survey and not is_piped and not self._settings.live:
            is_exact = survey.has_all_times and (survey.has_only_keyframes or self._part.start is None)
            return TrackMethod(CopiedVideo) if fits and is_exact and not moves else TrackMethod(None, is_rendered=True)
        cure = "only from a file to a file is it interpolated"
        if not fits:
            return TrackMethod(None, f"dropped {label}, whose codec cannot go into {self._container.label}; {cure}")
        return TrackMethod(CopiedVideo, f"copied {label} with no new frames; {cure}" if moves else None)

    def _is_empty(self, stream: av.stream.Stream) -> bool:
        survey = self._samples.sounds.get(stream.index)
        return not survey.packets if survey else not self._packets_of(stream)

    def _packets_of(self, stream: av.stream.Stream) -> list[av.Packet]:
        return [copy_packet(packet) for packet in self._packets if packet.stream_index == stream.index]

    def _sound(self, stream: av.AudioStream) -> TrackMethod:
        label, context = track_label(stream), stream.codec_context
        if context is None:
            return TrackMethod(None, f"dropped {label}, whose codec is not known here")
        if not context.sample_rate or not context.channels:
            return TrackMethod(
                None, f"dropped {label}, which {'is empty' if self._is_empty(stream) else 'does not decode'}"
            )
        survey, decodes = self._samples.sounds.get(stream.index), _decodes(context, self._packets_of(stream))
        obstacle = self._obstacle_to_copying(context, survey)
        may_copy = self._part.time_map.slow == 1 and not obstacle and self._container != MXF
        ambisonics = self._ambisonics.get(stream.index)
        # Outside MP4 and MOV, only Opus can say that it is ambisonics.
        may_copy &= not ambisonics or self._container.is_mp4 or context.codec.canonical_name == "opus"
        if may_copy and not self._failure(stream, CopiedSound, must_decode=decodes):
            return TrackMethod(CopiedSound)
        if not decodes and self._packets_of(stream):
            return TrackMethod(None, f"dropped {label}, which does not decode")
        conversion = SoundConversion(stream, survey, ambisonics, self._container, self._settings.lossless)
        failure = None
        for encoding in conversion.encodings():
            make = functools.partial(MxfSound if self._container == MXF else EncodedSound, encoding=encoding)
            if self._container == MXF or not (failure := self._failure(stream, make, must_decode=decodes)):
                return TrackMethod(make, conversion.notice(encoding, self._part.time_map.slow != 1, obstacle))
        return TrackMethod(None, f"dropped {label}, which cannot go into {self._container.label} ({failure})")

    def _obstacle_to_copying(self, context: av.AudioCodecContext, survey: SoundSurvey | None) -> str | None:
        """A reason that a trial of the first packets would not show."""
        if survey and survey.changes_format:
            return "its rate or its channels change on the way"
        if (self._container == MP4 and context.name.startswith("pcm_")) or (
            self._container.is_mp4 and context.name == "vorbis"
        ):
            return f"few players know its codec in {self._container.label}"
        if self._container == MOV and survey and survey.is_uneven_pcm:
            return "it has gaps, and MOV only counts its samples"
        return None

    def _subtitles(self, stream: Any) -> TrackMethod | None:
        is_unknown = stream.codec_context is None and stream.index not in self._webvtt_streams
        if is_unknown or is_caption_track(stream) or not self._container.subtitle_encoder:
            return None
        if stream.codec_context and not self._failure(stream, CopiedSubtitles):
            return TrackMethod(CopiedSubtitles)
        encoder = str(self._container.subtitle_encoder)
        make = functools.partial(SequentialSubtitles if self._container.is_mp4 else ConvertedSubtitles, encoder=encoder)
        if decoder_of(stream).codec.text_sub and not self._failure(stream, make):
            return TrackMethod(make, f"converted {track_label(stream)} to {encoder} for {self._container.label}")
        return None

    def _failure(self, stream: Any, make: Callable[..., Track], must_decode: bool = False) -> str | None:
        """A muxer may refuse a track with its header, with a packet or only as it closes, or write it unreadably."""
        packets, file = self._packets_of(stream), io.BytesIO()
        part = trial_part(self._part, packets)
        with captured_log() as log:
            try:
                with av.open(file, "w", format=self._container.muxer, **TAG_OPTIONS) as trial:
                    track = make(stream, trial, part if make is not CopiedSound else part._replace(end=None))
                    trial.start_encoding()
                    steps = [*map(track.convert, packets), track.flush()]
                    converted = [packet for step in steps for packet in track.for_muxer(step)]
                    trial.mux(converted)
                if must_decode and track.damage and not converted:
                    return track.damage
                if must_decode and make is CopiedSound:
                    file.seek(0)
                    with av.open(file, "r", **TAG_OPTIONS) as written:
                        sounds = written.streams.audio
                        if not sounds or not _decodes(sounds[0].codec_context, list(written.demux(sounds[0]))):
                            return "it does not decode there"
                        is_tagged = self._container.is_mp4 and stream.index in self._ambisonics
                        if not is_tagged and not same_speakers(
                            stream.codec_context.layout, sounds[0].codec_context.layout
                        ):
                            return "its channels would change places"
            except (av.FFmpegError, ValueError) as error:
                return error_cause(log, error)
        return None


def _decodes(decoder: av.AudioCodecContext | None, packets: list[av.Packet]) -> bool:
    for packet in (*packets, None) if decoder else ():
        with contextlib.suppress(av.FFmpegError):
            if decoder and decoder.decode(packet):
                return True
    return False

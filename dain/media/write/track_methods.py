"""Chooses whether each sound and subtitle track is copied, converted or dropped, by a trial of its first packets."""

import contextlib
import dataclasses
import functools
import io
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import OutputContainer

from dain.errors import InputError
from dain.media.containers import MATROSKA, MOV, MXF, Container
from dain.media.ffmpeg import TAG_OPTIONS, captured_log, complaint, copy_packet
from dain.media.source import SoundSurvey, TrackReader
from dain.options import Settings

from .sound.copied import CopiedSound, is_plain_pcm
from .sound.encoded import EncodedSound
from .sound.mxf import MXF_SAMPLE_RATE, MxfSound
from .text.subtitles import ConvertedSubtitles, CopiedSubtitles, SequentialSubtitles
from .tracks import Part, Track, track_label

_TRIAL_SECONDS = Fraction(1, 4)


class TrackMethod(NamedTuple):
    """How one track gets into the output, and what the user is told. With no `make`, it is dropped."""

    make: Callable[[Any, OutputContainer, Part], Track] | None
    notice: str | None = None


def trial_part(part: Part, packets: list[av.Packet]) -> Part:
    """A moment that begins with these packets, at the job's speed."""
    times = [packet.pts * packet.time_base for packet in packets if packet.pts is not None]
    origin = times[0] if times else part.origin
    time_map = dataclasses.replace(part.time_map, origin=origin)
    return Part(time_map, None, origin + _TRIAL_SECONDS / max(Fraction(1), time_map.slowest))


class MethodChooser:
    def __init__(self, samples: TrackReader, name: str, container: Container, part: Part, settings: Settings) -> None:
        self._samples = samples
        self._packets = list(samples.until(None))
        self._name = name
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
        return methods | {stream.index: method for stream in streams.subtitles if (method := self._subtitles(stream))}

    def _is_empty(self, stream: av.stream.Stream) -> bool:
        survey = self._samples.sounds.get(stream.index)
        return not survey.packets if survey else not self._of(stream)

    def _of(self, stream: av.stream.Stream) -> list[av.Packet]:
        return [copy_packet(packet) for packet in self._packets if packet.stream_index == stream.index]

    def _sound(self, stream: av.AudioStream) -> TrackMethod:
        label, context = track_label(stream), stream.codec_context
        if context is None:
            return TrackMethod(None, f"dropped {label}, whose codec is not known here")
        if not context.sample_rate or not context.channels:
            return TrackMethod(
                None, f"dropped {label}, which {'is empty' if self._is_empty(stream) else 'does not decode'}"
            )
        survey, decodes = self._samples.sounds.get(stream.index), _decodes(context, self._of(stream))
        keeps_speed = self._part.time_map.slow == 1
        bar = self._bar_to_copying(context, survey)
        if (
            keeps_speed
            and not bar
            and self._container != MXF
            and not self._failure(stream, CopiedSound, must_decode=decodes)
        ):
            return TrackMethod(CopiedSound)
        if not decodes and self._of(stream):
            return TrackMethod(None, f"dropped {label}, which does not decode")
        if self._container == MXF:
            return self._mxf_sound(stream, survey)
        failure = None
        for encoder in self._sound_encoders(stream):
            make = functools.partial(EncodedSound, encoder=encoder, survey=survey)
            if not (failure := self._failure(stream, make, must_decode=decodes)):
                if not keeps_speed:
                    return TrackMethod(make, _stretched(stream, encoder))
                reason = f", because {bar}" if bar else f" for {self._container.label}"
                return TrackMethod(make, f"converted {label} to {encoder}{reason}")
        return TrackMethod(None, f"dropped {label}, which cannot go into {self._container.label} ({failure})")

    def _mxf_sound(self, stream: av.AudioStream, survey: SoundSurvey | None) -> TrackMethod:
        label, context = track_label(stream), stream.codec_context
        make = functools.partial(MxfSound, encoder=(encoder := _nearest_pcm(context)), survey=survey)
        if self._part.time_map.slow != 1:
            return TrackMethod(make, _stretched(stream, encoder))
        is_same = context.name.replace("be", "le") == encoder and context.sample_rate == MXF_SAMPLE_RATE
        return TrackMethod(make, None if is_same else f"converted {label} to {encoder} at 48 kHz for MXF")

    def _bar_to_copying(self, context: av.AudioCodecContext, survey: SoundSurvey | None) -> str | None:
        """What a trial of the first packets would not show."""
        if survey and survey.changes_format:
            return "its rate or its channels change on the way"
        if self._container.is_mp4 and survey and survey.is_uneven_pcm:
            return f"it has gaps, and {self._container.label} only counts its samples"
        # The first packet of Vorbis decodes to nothing, which an edit list does not allow for.
        if self._container.is_mp4 and self._part.start is not None and context.name == "vorbis":
            return f"{self._container.label} would play a part of it early"
        return None

    def _sound_encoders(self, stream: av.AudioStream) -> Iterator[str]:
        if is_plain_pcm(stream):
            yield stream.codec_context.name
        if self._container == MATROSKA and (self._settings.lossless or not stream.codec_context.codec.lossy):
            yield "flac"
        if self._container == MOV and stream.codec_context.name.startswith(("pcm_", "s302m")):
            yield _nearest_pcm(stream.codec_context)
        yield str(self._container.audio_encoder)

    def _subtitles(self, stream: Any) -> TrackMethod | None:
        if stream.codec_context is None or not self._container.subtitle_encoder:
            return None
        if not self._failure(stream, CopiedSubtitles):
            return TrackMethod(CopiedSubtitles)
        encoder = str(self._container.subtitle_encoder)
        make = functools.partial(SequentialSubtitles if self._container.is_mp4 else ConvertedSubtitles, encoder=encoder)
        if stream.codec_context.codec.text_sub and not self._failure(stream, make):
            return TrackMethod(make, f"converted {track_label(stream)} to {encoder} for {self._container.label}")
        return None

    def _failure(self, stream: av.stream.Stream, make: Callable[..., Track], must_decode: bool = False) -> str | None:
        """A muxer may refuse a track with its header, with a packet or only as it closes, or write it unreadably."""
        packets, file = self._of(stream), io.BytesIO()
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
            except (av.FFmpegError, ValueError) as error:
                return complaint(log, error)
        return None


def _stretched(stream: av.AudioStream, encoder: str) -> str:
    is_same = encoder == stream.codec_context.name and is_plain_pcm(stream)
    return f"stretched {track_label(stream)} at the same pitch" + f", and converted it to {encoder}" * (not is_same)


def _nearest_pcm(context: av.AudioCodecContext) -> str:
    return "pcm_s16le" if context.format and context.format.bits <= 16 else "pcm_s24le"


def _decodes(decoder: av.AudioCodecContext | None, packets: list[av.Packet]) -> bool:
    for packet in (*packets, None) if decoder else ():
        with contextlib.suppress(av.FFmpegError):
            if decoder and decoder.decode(packet):
                return True
    return False

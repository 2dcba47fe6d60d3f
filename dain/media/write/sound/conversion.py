"""Chooses the encoder and the layout for a sound track that cannot be copied, and words the notice about it."""

import av

from dain.media.containers import MATROSKA, MOV, MP4, MXF, Container
from dain.media.sound_survey import SoundSurvey
from dain.media.write.tracks import track_label

from .channels import choose_channels, is_ambisonic, names_speakers, same_speakers
from .copied import is_plain_pcm
from .encoded import SoundEncoding
from .mxf import MXF_SAMPLE_RATE


class SoundConversion:
    def __init__(
        self,
        stream: av.AudioStream,
        survey: SoundSurvey | None,
        ambisonics: str | None,
        container: Container,
        lossless: bool,
    ) -> None:
        self._stream = stream
        self._survey = survey
        self._container = container
        self._lossless = lossless
        self._ambisonics = ambisonics
        found = (survey and survey.widest_layout()) or stream.codec_context.layout
        self._layout = av.AudioLayout(ambisonics) if ambisonics else found

    def encodings(self) -> list[SoundEncoding]:
        """The best first: those that give each channel a place, and then those that can name the places."""
        encodings, rate = [], self._stream.codec_context.sample_rate
        for encoder in self._encoders():
            rates = [MXF_SAMPLE_RATE] if self._container == MXF else av.Codec(encoder, "w").audio_rates or [rate]
            channels = choose_channels(self._layout, encoder, self._container)
            written_rate = rate if rate in rates else 48000
            encodings.append(SoundEncoding(encoder, written_rate, channels, self._survey, self._ambisonics))
        return sorted(encodings, key=lambda found: (bool(found.channels.mixed), self._loses_names(found)))

    def _encoders(self) -> list[str]:
        context, usual = self._stream.codec_context, str(self._container.audio_encoder)
        same = [context.name] if is_plain_pcm(self._stream) else []
        if self._container == MXF:
            return [_nearest_pcm(context)]
        if self._container == MOV:
            is_pcm = self._lossless or self._ambisonics or context.name.startswith(("pcm_", "s302m"))
            return [*same, _nearest_pcm(context), usual] if is_pcm else [usual, _nearest_pcm(context)]
        if self._container == MATROSKA:
            is_lossless = self._lossless or not context.codec.lossy
            return [*same, "flac", _nearest_pcm(context)] if is_lossless else [usual, "flac", "libopus"]
        if self._container == MP4:
            return ["flac"] * self._lossless + [usual] + ["libopus"] * is_ambisonic(self._layout)
        return [usual]

    def _loses_names(self, encoding: SoundEncoding) -> bool:
        """Whether players could no longer tell which channel is which."""
        if is_ambisonic(self._layout):
            # MP4 and MOV have a tag for it. AAC would take a sixth channel for the LFE, and keep only its bass.
            is_tagged = self._container.is_mp4 and encoding.encoder != "aac"
            return encoding.encoder != "libopus" and not is_tagged
        if not names_speakers(self._layout) or not encoding.encoder.startswith("pcm_") or self._container == MOV:
            return False
        written = av.AudioLayout(encoding.channels.layout)
        if self._container == MXF:
            return written.nb_channels > 2
        return not same_speakers(written, av.AudioLayout(f"{written.nb_channels} channels"))

    def notice(self, encoding: SoundEncoding, is_stretched: bool, obstacle: str | None) -> str | None:
        """`obstacle` is what kept the track from being copied, if that is not just its codec."""
        label, context, encoder = track_label(self._stream), self._stream.codec_context, encoding.encoder
        is_same = is_plain_pcm(self._stream) and context.name.replace("be", "le") == encoder.replace("be", "le")
        is_same = is_same and context.sample_rate == encoding.rate
        target, changes = encoder + " at 48 kHz" * (self._container == MXF), []
        if is_stretched:
            changes.append(f"stretched {label} at the same pitch" + f", and converted it to {target}" * (not is_same))
        elif obstacle and self._container != MXF:
            changes.append(f"converted {label} to {target}, because {obstacle}")
        elif not is_same:
            changes.append(f"converted {label} to {target} for {self._container.label}")
        channels = encoding.channels
        if channels.mixed:
            changes.append(f"mixed {', '.join(channels.mixed)} into the other channels of {channels.layout}")
        elif len(channels.gains) > self._layout.nb_channels:
            changes.append(f"its {self._layout.name} became {channels.layout}, whose other channels are silent")
        if self._loses_names(encoding):
            changes.append(f"dropped the speaker positions of {label}; its channels keep their order")
        return "; ".join(changes) or None


def _nearest_pcm(context: av.AudioCodecContext) -> str:
    return "pcm_s16le" if context.format and context.format.bits <= 16 else "pcm_s24le"

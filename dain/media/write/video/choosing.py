"""Chooses the encoder and the pixel format that lose least."""

import dataclasses
import io
import warnings
from typing import NamedTuple

import av

from dain.errors import InputError
from dain.media.colour_conversion import as_rgb16
from dain.media.containers import EXR, MATROSKA, MOV, MXF, WEBP, Container
from dain.media.ffmpeg import captured_log, error_cause
from dain.media.picture import HDR_TRANSFERS, PictureFormat
from dain.media.planes import layout_of
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Settings

from . import codecs, profiles
from .conversion import Mismatch, as_srgb, conversion, for_playback, mismatch_of, viewing_colour_space
from .encoding import Encoding, Pacing
from .linear_light import exr_gamut
from .losses import loses_siting, report_light, report_losses, report_lost_profile
from .priority import same_priority

_MXF_ENCODERS = ("dnxhd", "prores_ks", "prores_aw", "libx264", "mpeg2video", "ffv1")
_QUICKTIME_MASTERS = ("v210", "r210", "r10k", "qtrle", "png", "ffv1")  # Editors that read one may not read another.
_COMPRESSED_MASTERS = ("h264", "hevc")  # FFV1 predicts nothing from other frames, so it may be far larger.
_OLD_DRIVER = "minimum required Nvidia driver"  # Worth a notice, unlike a card with no NVENC.


class _Choice(NamedTuple):
    codec: str
    pixel_format: str
    mismatch: Mismatch
    loses_tags: bool  # HDR10's data, or the siting of chroma.

    @property
    def losses(self) -> tuple[int, ...]:
        """What would make another encoder the better one, the worst first."""
        return self.mismatch.loses_alpha, self.mismatch.lost_colour, self.mismatch.lost_bits, self.loses_tags


def choose_encoding(
    clip: Source,
    container: Container,
    pacing: Pacing,
    settings: Settings,
    cards: tuple[int, ...],
    notices: Notices,
) -> Encoding:
    """The best encoding that opens, which also checks the user's options. `cards` are the workers' GPUs, for NVENC."""
    if not settings.lossless and stays_lossless(clip, container, settings):
        keeps_codec = clip.codec_name in _COMPRESSED_MASTERS or (
            container == MOV and clip.codec_name in _QUICKTIME_MASTERS
        )
        own = clip.codec_name if keeps_codec and container != MXF else None
        try:
            return _choose(clip, container, pacing, settings, (), notices, own, lossless=True)
        except InputError:
            notices.add(
                f"converted lossless {clip.codec_name} to a lossy codec, as {container.label} has no other for it"
            )
    keeps_codec = not (settings.codec or settings.lossless) and profiles.stays_in_its_codec(clip, container, settings)
    own = clip.codec_name if keeps_codec else None
    return _choose(clip, container, pacing, settings, cards, notices, own, settings.lossless)


def stays_lossless(clip: Source, container: Container, settings: Settings) -> bool:
    """A master stays lossless in Matroska and its own container, and an animation in WebP, whose lossy mode smears."""
    if settings.encoder_options or settings.crf is not None:
        return False
    if container == WEBP:
        return clip.codec_name in ("gif", "apng") or (clip.codec_name, clip.profile) == ("webp", "lossless")
    if settings.codec or not clip.master_format:
        return False
    return container == MATROSKA or clip.master_format in (container.muxer, "mp4" if container == MOV else None)


def _choose(
    clip: Source,
    container: Container,
    pacing: Pacing,
    settings: Settings,
    cards: tuple[int, ...],
    notices: Notices,
    own_codec: str | None,
    lossless: bool,
) -> Encoding:
    """`own_codec` is the source's, if it is to be tried first."""
    source, gamut = clip.picture, None
    if source.is_linear and container != EXR:
        if settings.lossless:
            raise InputError(f"{container.label} cannot hold linear light losslessly; write .exr images")
        source, gamut = as_srgb(source), exr_gamut(clip.image_header)
    colour_space = None if settings.lossless else viewing_colour_space(source, container)
    squares_pixels = container.is_animation and not settings.lossless and clip.codec_name not in ("gif", "apng")
    settings = dataclasses.replace(settings, lossless=lossless)
    profile = _wanted_profile(clip, container, settings)
    own = codecs.encoder_name(own_codec) if own_codec else None
    candidates = dict.fromkeys(filter(None, [own, *_candidates(source, container, settings, try_nvenc=bool(cards))]))
    choices = [
        choice for codec in candidates for choice in _formats_to_try(codec, source, container, settings, profile)
    ]
    failures: list[str] = []
    # The sort is stable, so encoders that lose the same stay in their order of preference.
    for codec, name, *_ in sorted(choices, key=lambda choice: (choice.codec != own, choice.losses)):
        rule, given = codecs.rules(codec), as_rgb16(source, colour_space) if colour_space else source
        picture, filters = conversion(given, container, name, rule.matrices, squares_pixels)
        options = codecs.encoder_options(codec, picture, settings, pacing.constant)
        if profile and profile.encoder == codec:
            options |= {key: value for key, value in profile.options.items() if key not in settings.encoder_options}
        encoding = Encoding(container, codec, name, picture, filters, options, pacing, colour_space, gamut)
        encoding = encoding.on_card(next(iter(cards), None))
        context = encoding.new_context()
        failure = _failure_to_open(context, settings)
        if rule.is_nvenc:
            is_worth_a_notice = not failure or _OLD_DRIVER in failure
            failure = failure or _failure_to_encode(encoding, context, cards)
            if failure and is_worth_a_notice and not settings.codec:
                notices.add(f"did not use {failure}")
        if not failure:
            report_light(clip, encoding, notices)
            report_losses(source, encoding, notices)
            if not (settings.codec or settings.lossless or settings.encoder_options) and settings.crf is None:
                report_lost_profile(clip, encoding, profile, failures[:1] if own else [], notices)
            return dataclasses.replace(encoding, header=context.extradata or b"")
        failures.append(failure)
    what = f"{source.width}x{source.height} {source.layout.name}"
    if failures:
        raise InputError(f"cannot encode {what} at {float(pacing.rate):g} fps: {failures[-1]}")
    holder = f"{settings.codec} in {container.label}" if settings.codec else container.label
    hint = " losslessly; write a .mkv without --codec" if settings.lossless else ""
    raise InputError(f"{holder} cannot hold {what}{hint}")


def _wanted_profile(clip: Source, container: Container, settings: Settings) -> profiles.Profile | None:
    if {"profile", "pix_fmt"} & set(settings.encoder_options):
        return profiles.chosen_profile(settings)
    return profiles.source_profile(clip, container, settings)


def _formats_to_try(
    codec: str, source: PictureFormat, container: Container, settings: Settings, profile: profiles.Profile | None
) -> list[_Choice]:
    """The nearest pixel format. NVENC lists what the newest cards take, so if the user names it, the others follow."""
    rule, profile = codecs.rules(codec), profile if profile and profile.encoder == codec else None
    exact = settings.lossless or rule.always_lossless or container.holds_images or profile
    wanted = source.layout if exact else for_playback(source.layout)
    names = _pixel_formats(codec, container, source, settings)
    names = [name for name in names if not profile or name in profile.pixel_formats]
    names.sort(key=lambda name: mismatch_of(wanted, name))
    others = [name for name in names[1:] if rule.is_nvenc and settings.codec and layout_of(name).family == "yuv"]
    loses_hdr10 = bool(source.mastering_display or source.light_level) and not rule.hdr10
    loses_tags = loses_hdr10 or loses_siting(codec, source, container)
    choices = [_Choice(codec, name, mismatch_of(wanted, name), loses_tags) for name in (*names[:1], *others)]
    keeps_samples = settings.lossless and not container.holds_images
    return [choice for choice in choices if not (keeps_samples and choice.mismatch.changes_samples)]


def _candidates(source: PictureFormat, container: Container, settings: Settings, try_nvenc: bool) -> list[str]:
    if settings.codec:
        codec = codecs.encoder_name(settings.codec)
        if not _holds(container, codec):
            raise InputError(f"{container.label} cannot hold {codec}")
        if settings.lossless and not codecs.rules(codec).can_be_lossless:
            raise InputError(f"{codec} has no lossless mode")
        return [codec, *["libx264rgb"] * (codec == "libx264" and settings.lossless)]
    if settings.lossless:
        return list(container.lossless_encoders)
    names = list(container.encoders)
    if settings.crf is not None and len(names) > 1:
        names = [name for name in names if name not in ("ffv1", "prores_ks")]
    if "libx265" in names and (source.layout.depth > 8 or source.transfer in HDR_TRANSFERS):
        names.remove("libx264")  # Few players take H.264 beyond 8 bits.
        names.append("libx264")
    # The user's quality settings are meant for the usual encoder.
    if try_nvenc and settings.crf is None and not settings.encoder_options and source.layout.chroma_shift == (1, 1):
        names = [*{"libx264": ["h264_nvenc"], "libx265": ["hevc_nvenc"]}.get(names[0], []), *names]
    return names


def _holds(container: Container, codec: str) -> bool:
    if container == MXF:
        return codec in _MXF_ENCODERS
    if not (container.is_mp4 or container.is_matroska):
        return codec in container.encoders
    with av.open(io.BytesIO(), "w", format=container.muxer) as trial:
        try:
            trial.add_stream(codec)
        except ValueError:
            return False
    return True


def _pixel_formats(codec: str, container: Container, source: PictureFormat, settings: Settings) -> list[str]:
    names = list(codecs.pixel_formats(codec, container, source))
    if (asked := settings.encoder_options.get("pix_fmt")) is None:
        return names
    if asked not in names and (settings.codec or len(container.encoders) == 1 or asked not in av.video.format.names):
        raise InputError(f"{codec} cannot take pix_fmt={asked} here; it takes {', '.join(names)}")
    return [name for name in names if name == asked]


def _failure_to_open(context: av.VideoCodecContext, settings: Settings) -> str | None:
    with captured_log(av.logging.WARNING) as log, same_priority(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* did not use these options")  # PyAV 19.1 says what the error below does.
        try:
            context.open()
        except (av.FFmpegError, OverflowError) as error:
            cure = "".join(f"; {text.strip()}" for _, _, text in list(log)[1:] if _OLD_DRIVER in text)
            return f"{context.name}: {error_cause(log, error)}{cure}"
    if unknown := sorted(set(context.options) & set(settings.encoder_options)):
        raise InputError(f"{context.name} has no option {unknown[0]!r}")
    # Encoders only warn about what they do not understand in their own parameter strings.
    if warning := next((line for _, _, line in log if "Error parsing" in line or "Unknown option" in line), None):
        raise InputError(f"{context.name}: {warning.strip()}")
    return None


def _failure_to_encode(encoding: Encoding, first: av.VideoCodecContext, cards: tuple[int, ...]) -> str | None:
    """A GeForce card allows only a few sessions at once, so this opens each worker's, and gives each a frame."""
    contexts = [first, *(encoding.on_card(card).new_context() for card in cards[1:])]
    with captured_log() as log:
        try:
            for context in contexts[1:]:
                context.open()
            if any(context.extradata != first.extradata for context in contexts):
                return f"{encoding.codec}, because these cards write streams that cannot be joined"
            for context in contexts:
                frame = av.VideoFrame(encoding.picture.width, encoding.picture.height, encoding.pixel_format)
                frame.pts = 0
                context.encode(frame)
                context.encode(None)
        except av.FFmpegError as error:
            at_once = f" in {len(contexts)} sessions at once" * (len(contexts) > 1)
            return f"{encoding.codec}, which fails{at_once}: {error_cause(log, error)}"
    return None

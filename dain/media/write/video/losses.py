"""Tells the user what an encoding loses of the source."""

import dataclasses

import av

from dain.media.containers import DPX, EXR, Y4M, Container
from dain.media.picture import (
    BT601,
    BT709,
    CHROMA_NAMES,
    HDR_TRANSFERS,
    JPEG_MATRIX,
    LINEAR_TRANSFER,
    UNSPECIFIED,
    PictureFormat,
)
from dain.media.source import Source
from dain.media.write.headers import hdr10
from dain.notices import Notices

from . import codecs, profiles
from .encoding import Encoding


def loses_siting(codec: str, source: PictureFormat, container: Container) -> bool:
    """NVENC writes none, which players take for `left`. Matroska has a tag of its own."""
    is_usual = source.chroma_location in ("left", "unspecified")
    return codecs.rules(codec).is_nvenc and not is_usual and not container.is_matroska


def report_lost_profile(
    clip: Source, encoding: Encoding, wanted: profiles.Profile | None, failures: list[str], notices: Notices
) -> None:
    """Of a clip from an editor, where the user asked for no other codec."""
    if not profiles.is_for_editing(clip) or not encoding.container.audio_encoder:
        return
    if av.Codec(encoding.codec, "w").canonical_name != clip.codec_name:
        why = f" ({failures[0]})" if failures else f" for {encoding.container.label}; .mov and .mxf keep it"
        notices.add(f"converted {wanted.label if wanted else clip.codec_name} to {encoding.codec}{why}")
    elif str(clip.profile).startswith("DNXHD") and encoding.options["profile"] != "dnxhd":
        notices.add(f"converted DNxHD to {wanted.label if wanted else 'DNxHR'}, as its own profile cannot be written")


def report_light(clip: Source, encoding: Encoding, notices: Notices) -> None:
    if clip.picture.is_linear and not encoding.picture.is_linear:
        notices.add(f"converted linear light to sRGB for {encoding.container.label}, which clips it at 1")
    elif encoding.picture.is_linear and not clip.picture.is_linear and clip.picture.transfer != LINEAR_TRANSFER:
        curve = "HDR" if clip.picture.transfer in HDR_TRANSFERS else "sRGB"
        notices.add(f"converted the pictures to linear light for EXR, through the {curve} curve")


def report_losses(source: PictureFormat, encoding: Encoding, notices: Notices) -> None:
    """Lost alpha is left to the encoder to report, because many sources have alpha that is opaque all over."""
    had, held, label = source.layout, encoding.picture.layout, encoding.container.label
    holder = f"{encoding.codec} in {label}" if len(encoding.container.encoders) > 1 else label
    if held.depth < had.depth:
        notices.add(f"converted {had.depth} bits to {held.depth} for {holder}")
    if held.family != had.family:
        notices.add(f"converted {had.name} to {encoding.pixel_format} for {holder}")
    elif held.chroma_shift != had.chroma_shift:
        before, after = (":".join(CHROMA_NAMES[layout.chroma_shift]) for layout in (had, held))
        size = f" at {source.width}x{source.height}" if source.width % 2 or source.height % 2 else ""
        notices.add(f"converted {before} to {after}, because {holder} cannot take it{size}")
    if had.family == held.family == "yuv" and source.likely_matrix != encoding.picture.likely_matrix == BT709:
        notices.add(f"converted the colour matrix to BT.709 for {holder}")
    if loses_siting(encoding.codec, source, encoding.container) and any(held.chroma_shift):
        notices.add(f"dropped the chroma siting ({source.chroma_location}), which {holder} cannot hold")
    is_tagged = encoding.container.tags_rotation and hdr10.can_tag(encoding.codec)
    has_hdr10 = source.mastering_display or source.light_level
    if encoding.colour_space:
        what = "tone-mapped the HDR video" if source.transfer in HDR_TRANSFERS else "converted the wide gamut"
        notices.add(f"{what} to sRGB for {label}")
    elif has_hdr10 and not codecs.rules(encoding.codec).hdr10 and not is_tagged:
        notices.add(f"dropped the HDR10 mastering data, which {holder} cannot hold")
    if not encoding.container.tags_geometry:
        if encoding.picture.transfer in HDR_TRANSFERS:
            notices.add(f"kept the HDR values, which most viewers of {label} show washed out; .jpg is tone-mapped")
        guess = dataclasses.replace(encoding.picture, matrix=UNSPECIFIED).likely_matrix
        matrix = encoding.picture.likely_matrix
        if encoding.container == Y4M and held.family == "yuv" and guess != (BT601 if matrix == JPEG_MATRIX else matrix):
            notices.add("dropped the colour matrix tag, which y4m cannot hold; its reader will guess another")
        if encoding.picture.pixel_aspect not in (None, 1) and encoding.container not in (Y4M, EXR, DPX):
            aspect = encoding.picture.pixel_aspect
            notices.add(f"the pixels are {aspect} as wide as high, but {label} viewers show them square")

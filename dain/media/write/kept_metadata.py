"""Which of the source's metadata an output can hold, with a notice for the rest."""

import dataclasses

from dain.media.containers import DPX, EXR, MATROSKA, MXF, WEBM, Y4M
from dain.media.formats import icc
from dain.media.metadata import Metadata
from dain.media.source import Source
from dain.notices import Notices

from .headers.mp4 import STEREO_MODES
from .video.encoding import Encoding

_WITHOUT_ICC = (MATROSKA, WEBM, MXF, Y4M, EXR, DPX)
_WEBM_STEREO_MODES = ("left_right", "right_left", "top_bottom", "bottom_top")


def kept_metadata(source: Source, encoding: Encoding, notices: Notices) -> Metadata:
    metadata, container = source.metadata, encoding.container
    has_track_headers = container.is_mp4 or container.is_matroska

    def drop(what: str, **emptied: object) -> None:
        nonlocal metadata
        notices.add(f"dropped {what}, which cannot go into {container.label}")
        metadata = dataclasses.replace(metadata, **emptied)  # type: ignore[arg-type]

    if encoding.colour_space:  # The pictures are converted, so the profile no longer describes them.
        metadata = dataclasses.replace(metadata, icc_profile=None)
    if profile := metadata.icc_profile:
        space, wanted = icc.colour_space(profile), "GRAY" if encoding.picture.layout.family == "gray" else "RGB"
        if container in _WITHOUT_ICC:
            drop("the ICC colour profile", icc_profile=None)
        elif space != wanted or len(profile) > icc.MAX_PROFILE_BYTES:
            fault = f"is not for {wanted} pictures" if space != wanted else "is larger than 16 MB"
            notices.add(f"dropped the ICC colour profile, which {fault}")
            metadata = dataclasses.replace(metadata, icc_profile=None)
    modes = _WEBM_STEREO_MODES if container == WEBM else STEREO_MODES if container.is_mp4 else ()
    if metadata.stereo_mode and container != MATROSKA and metadata.stereo_mode not in modes:
        drop(f"the stereo 3D tag ({metadata.stereo_mode})", stereo_mode=None)
    if metadata.projection and not has_track_headers:
        drop("the 360° projection tag", projection=None)
    if metadata.chapters and not has_track_headers:
        drop("the chapters", chapters=())
    if metadata.languages and container == WEBM:  # Browsers refuse Matroska's element for them.
        drop(f"the detail of the languages {', '.join(sorted(set(metadata.languages.values())))}", languages={})
    return metadata


def drop_captions(source: Source, encoding: Encoding, notices: Notices) -> None:
    """For an output that has no place for them. A pipe's are only known at its end."""
    if source.captions.types:
        holder = f"{encoding.codec} in " * (len(encoding.container.encoders) > 1) + encoding.container.label
        notices.add(f"dropped the closed captions, which cannot go into {holder}")

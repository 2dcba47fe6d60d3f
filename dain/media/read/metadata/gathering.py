"""Gathers all of a source's metadata."""

from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from dain.media.formats import icc
from dain.media.metadata import Metadata
from dain.media.planes import side_data_of
from dain.notices import Notices

from .container import read_ambisonics, read_chapters, read_data_entries, read_languages, read_unrecognised_webvtt
from .side_data import check_dynamic_hdr, read_icc_profile, read_projection, read_stereo_mode


def video_metadata(
    container: InputContainer, stream: av.VideoStream, frame: av.VideoFrame, file: BinaryIO, name: str, notices: Notices
) -> Metadata:
    """`frame` is the first of the chosen part. `file` has the container's bytes, or at least those of its header."""
    side_data = side_data_of(frame)
    check_dynamic_hdr(container, stream, side_data, name, notices)
    profile = read_icc_profile(frame) if "ICC_PROFILE" in side_data else None
    if container.format.name == "gif":
        profile = icc.read_from_gif(file)
    return Metadata(
        icc_profile=profile,
        stereo_mode=read_stereo_mode(stream, side_data, notices),
        projection=read_projection(side_data, notices),
        languages=read_languages(container, file),
        ambisonics=read_ambisonics(container, file),
        data_entries=read_data_entries(container, file),
        webvtt_streams=read_unrecognised_webvtt(container, file),
        chapters=read_chapters(container, file, notices),
    )


def image_metadata(path: Path, frame: av.VideoFrame) -> Metadata:
    if "ICC_PROFILE" in side_data_of(frame):
        return Metadata(read_icc_profile(frame))
    with path.open("rb") as file:
        return Metadata(icc.read_from_bmp(file))

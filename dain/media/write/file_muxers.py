"""Which muxer writes which kind of file."""

import io
from pathlib import Path

from dain.media.containers import APNG, WEBP
from dain.media.source import TrackReader
from dain.notices import Notices

from .images.animation_muxer import ApngMuxer, WebpMuxer
from .muxer import ContainerMuxer, Muxer, OutputPlan


def open_muxer(file: Path | io.BytesIO | None, plan: OutputPlan, reader: TrackReader | None, notices: Notices) -> Muxer:
    """With no `file`, it writes to standard output."""
    if file is not None and plan.encoding.container in (WEBP, APNG):
        return (WebpMuxer if plan.encoding.container == WEBP else ApngMuxer)(file, plan, reader, notices)
    return ContainerMuxer(file, plan, reader, notices)

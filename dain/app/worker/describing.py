"""What a clip is."""

import contextlib
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from dain.app.workers import Event
from dain.compare.views import Display
from dain.errors import InputError
from dain.jobs.planning.inputs import Inputs
from dain.media.ffmpeg import exact
from dain.media.picture import HDR_TRANSFERS, PictureFormat
from dain.media.planes import describe as describe_frame
from dain.media.read.opening import main_video, open_file
from dain.media.read.video.conform import Conformer
from dain.media.source import Source
from dain.notices import Notices
from dain.options import MAX_SIDE, Settings
from dain.pipeline.threads import closing

from .sources import checked_inputs, data_url, open_clip

_THUMBNAIL_SIDE = 128
_LARGE_BYTES = 200_000_000


def describe(inputs: list[str], may_skim: bool) -> Iterator[Event]:
    """Opening a video reads all of it. With `may_skim`, a large one is described from its header instead."""
    found = checked_inputs(inputs)
    is_large = found.kind == "video" and found.files[0].stat().st_size > _LARGE_BYTES
    yield (may_skim and is_large and _skim(found.files[0])) or _describe_whole(found)


def _skim(path: Path) -> Event | None:
    """None if the header says too little."""
    with contextlib.suppress(InputError, av.FFmpegError), open_file(path) as container:
        video = main_video(container, path)
        if (frame := next(container.decode(video), None)) and container.duration and video.guessed_rate:
            picture = describe_frame(frame, exact(video.sample_aspect_ratio))
            return {
                **_describe_picture(picture, Conformer(picture).planes(frame, None)),
                **_count_tracks(container),
                "rate": float(video.guessed_rate),
                "seconds": container.duration / av.time_base,
                "isSkimmed": True,
            }
    return None


def _describe_whole(found: Inputs) -> Event:
    """Damage is left for the plan to report, because it may lie outside the chosen part."""
    quiet = Notices(quiet=True)
    source = open_clip(found, Settings(allow_damage=True), quiet)
    with closing(source.frames(source.first, quiet)) as frames:
        first = next(iter(frames), None)
    if first is None:
        raise InputError(f"no frames of {source.name} can be read")
    facts = _describe_picture(source.picture, first.picture) | {"frames": source.frame_count}
    if tracks := source.open_tracks():
        with contextlib.closing(tracks):
            facts |= _count_tracks(tracks.container)
    is_damaged = "damage" in quiet.by_topic
    return facts | {"rate": float(source.clock.rate), "seconds": float(length_of(source)), "isDamaged": is_damaged}


def _describe_picture(picture: PictureFormat, planes: Sequence[np.ndarray]) -> Event:
    display = Display(picture)
    width, height = display.size(MAX_SIDE)
    return {
        "width": width,
        "height": height,
        "isHdr": picture.transfer in HDR_TRANSFERS,
        "hasAlpha": picture.layout.alpha,
        "thumbnail": data_url(display.frame(planes, display.size(_THUMBNAIL_SIDE))),
    }


def _count_tracks(container: InputContainer) -> Event:
    return {"sounds": len(container.streams.audio), "subtitles": len(container.streams.subtitles)}


def length_of(source: Source) -> Fraction:
    """As a player's time bar has it."""
    assert source.end is not None, "only a pipe has no known end"
    return source.end - source.zero

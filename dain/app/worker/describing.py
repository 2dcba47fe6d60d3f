"""What a clip is."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction

from dain.app.workers import Event
from dain.compare.views import Display
from dain.media.picture import HDR_TRANSFERS
from dain.media.source import Source
from dain.notices import Notices
from dain.options import MAX_SIDE, Settings

from .sources import checked_inputs, data_url, open_clip

_THUMBNAIL_SIDE = 128


def describe(inputs: list[str]) -> Iterator[Event]:
    """Damage is left for the plan to report, because it may lie outside the chosen part."""
    quiet = Notices(quiet=True)
    source = open_clip(checked_inputs(inputs), Settings(allow_damage=True), quiet)
    display, picture = Display(source.picture), source.picture
    with contextlib.closing(source.frames(source.first, quiet)) as frames:  # type: ignore[type-var]
        first = next(frames, None)
    width, height = display.size(MAX_SIDE)
    yield {
        "width": width,
        "height": height,
        "rate": float(source.clock.rate),
        "seconds": float(length_of(source)),
        "codec": source.codec_name,
        "isHdr": picture.transfer in HDR_TRANSFERS,
        "hasAlpha": picture.layout.alpha,
        "isDamaged": "damage" in quiet.by_topic,
        "thumbnail": first and data_url(display.frame(first.picture, display.size(_THUMBNAIL_SIDE))),
        **_count_tracks(source),
    }


def length_of(source: Source) -> Fraction:
    """As a player's time bar has it."""
    assert source.end is not None, "only a pipe has no known end"
    return source.end - source.zero


def _count_tracks(source: Source) -> dict[str, int]:
    if not (tracks := source.open_tracks()):
        return {"sounds": 0, "subtitles": 0}
    with contextlib.closing(tracks):
        return {"sounds": len(tracks.container.streams.audio), "subtitles": len(tracks.container.streams.subtitles)}

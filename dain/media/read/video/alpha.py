"""AVIF and HEIF keep alpha as a grey video of its own. This joins the two."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from dain.errors import InputError
from dain.media.formats import mp4
from dain.media.picture import FULL_RANGE, Layout
from dain.media.planes import FilterChain, describe, plane_views, scaling, working_layout

from .decoder import TickedFrame

_ALPHA_URNS = (b":auxiliary:alpha", b":auxid:1")  # As AVIF and HEIF end them.


def is_alpha_track(path: Path, track_id: int) -> bool:
    """A grey track beside the picture may also be a depth map."""
    movie, track = mp4.find_track(path, track_id)
    entry = mp4.sample_entry(movie, track)[-1:] if track else []
    boxes = (box for parent in entry for box in mp4.children(movie, parent, mp4.VIDEO_FIELDS))
    return all(movie[box.body : box.end].rstrip(b"\0").endswith(_ALPHA_URNS) for box in boxes if box.name == b"auxi")


def with_alpha(
    colour: Iterator[TickedFrame], alpha: Iterator[TickedFrame], path: Path, track_id: int
) -> Iterator[TickedFrame]:
    """`alpha` may begin earlier than `colour`, which is the track with this id."""
    is_premultiplied = _is_premultiplied(path, track_id)
    chains: tuple[FilterChain, FilterChain] | None = None
    for tick, frame in colour:
        grey = next((grey for grey_tick, grey in alpha if grey_tick >= tick), None)
        if grey is None:
            raise InputError(f"{path} is truncated or damaged: its alpha ends before its colour")
        chains = chains or _converters(frame, grey, is_premultiplied)
        (joined,), (opacity,) = chains[0].process(frame), chains[1].process(grey)
        layout = working_layout(joined.format.name)
        np.copyto(plane_views(joined, layout)[3], plane_views(opacity, layout)[0])
        if is_premultiplied:
            unpremultiply(plane_views(joined, layout), layout.depth)
        yield tick, joined


def _is_premultiplied(path: Path, track_id: int) -> bool:
    movie, track = mp4.find_track(path, track_id)
    return bool(track and mp4.descend(movie, track, b"tref", b"prem"))


def unpremultiply(planes: list[np.ndarray], depth: int) -> None:
    """Of full-range RGB and alpha, in place."""
    peak = (1 << depth) - 1
    gain = np.float32(peak) / np.maximum(planes[3], 1)
    for plane in planes[:3]:
        plane[:] = np.minimum(np.rint(plane * gain), peak)


def _converters(frame: av.VideoFrame, grey: av.VideoFrame, as_rgb: bool) -> tuple[FilterChain, FilterChain]:
    picture, opacity = describe(frame, None), describe(grey, None)
    layout = dataclasses.replace(picture.layout, alpha=True)
    layout = Layout("rgb", layout.depth, alpha=True) if as_rgb or layout.family == "gray" else layout
    layout = layout if layout.name in av.video.format.names else dataclasses.replace(layout, depth=16)
    joined = dataclasses.replace(picture, layout=layout)
    joined = dataclasses.replace(joined, range=FULL_RANGE) if as_rgb else joined
    full = dataclasses.replace(opacity, layout=Layout("gray", layout.depth), range=FULL_RANGE)
    return (
        FilterChain(frame, scaling(picture, joined, layout.name)),
        FilterChain(grey, scaling(opacity, full, full.layout.name)),
    )

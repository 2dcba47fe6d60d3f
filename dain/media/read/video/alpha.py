"""AVIF and HEIF keep alpha as a grey video of its own. This joins the two."""

import dataclasses
from collections.abc import Iterator

import av
import numpy as np

from dain.errors import InputError
from dain.media.picture import FULL_RANGE, Layout
from dain.media.planes import FilterChain, describe, plane_views, scaling, working_layout

from .decoder import Ticked


def with_alpha(colour: Iterator[Ticked], alpha: Iterator[Ticked], name: str) -> Iterator[Ticked]:
    """`alpha` may begin earlier than `colour`."""
    chains: tuple[FilterChain, FilterChain] | None = None
    for tick, frame in colour:
        grey = next((grey for grey_tick, grey in alpha if grey_tick >= tick), None)
        if grey is None:
            raise InputError(f"{name} is truncated or damaged: its alpha ends before its colour")
        chains = chains or _converters(frame, grey)
        (joined,), (opacity,) = chains[0].process(frame), chains[1].process(grey)
        layout = working_layout(joined.format.name)
        np.copyto(plane_views(joined, layout)[3], plane_views(opacity, layout)[0])
        yield tick, joined


def _converters(frame: av.VideoFrame, grey: av.VideoFrame) -> tuple[FilterChain, FilterChain]:
    picture, opacity = describe(frame, None), describe(grey, None)
    layout = dataclasses.replace(picture.layout, alpha=True)
    layout = dataclasses.replace(layout, family="rgb") if layout.family == "gray" else layout
    layout = layout if layout.name in av.video.format.names else dataclasses.replace(layout, depth=16)
    joined = dataclasses.replace(picture, layout=layout)
    full = dataclasses.replace(opacity, layout=Layout("gray", layout.depth), range=FULL_RANGE)
    return (
        FilterChain(frame, scaling(picture, joined, layout.name)),
        FilterChain(grey, scaling(opacity, full, full.layout.name)),
    )

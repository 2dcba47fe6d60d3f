"""Gathers the four views of an excerpt: the original, the result, the flow and the depth."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch

from dain.errors import InputError
from dain.options import Settings
from dain.pipeline.device.placement import PlacedModel

from . import views
from .excerpt import Excerpt, RenderedResult, StoredResult
from .page import Comparison, Still

_MOTION_SIDE = 640  # Flow and depth wait in memory until the whole clip's scale is known, so they are kept small.

Motion = tuple[np.ndarray, np.ndarray]  # Flow and nearness, as they lie on the screen.


def build_comparison(
    original: Excerpt,
    result: RenderedResult | StoredResult,
    result_name: str,
    settings: Settings,
    placed: PlacedModel,
    longest_side: int,
    advance: Callable[[], object],
) -> Comparison:
    """`advance` is called after each frame of either side."""
    source = original.source
    display = views.Display(source.picture)
    size = display.size(longest_side)

    def still(time: Fraction, pixels: np.ndarray | None) -> Still:
        return Still(time - source.zero, None if pixels is None else views.jpeg(pixels))

    results = []
    for time, pixels in result.pictures(size):
        results.append(still(time, pixels))
        advance()
    if not results:
        raise InputError("the result has no frames in the chosen part; choose a longer one with --start and --end")
    originals, motions = [], []
    motion_size = display.size(min(longest_side, _MOTION_SIDE))
    for time, planes, motion in _with_motion(original, settings, placed, display, motion_size):
        originals.append(still(time, display.frame(planes, size)))
        motions.append((time, motion))
        advance()

    known = [motion for _, motion in motions if motion]
    scale = views.flow_scale([flow for flow, _ in known])
    far, near = views.nearness_range([nearness for _, nearness in known])
    tracks = {
        "original": originals,
        "result": results,
        "flow": [still(time, views.colour_flow(motion[0], scale) if motion else None) for time, motion in motions],
        "depth": [
            still(time, views.shade_nearness(motion[1], far, near) if motion else None) for time, motion in motions
        ],
    }
    rates = f"{float(source.clock.rate):.5g} → {float(result.rate):.5g} fps"
    if settings.slow != 1:
        change = f"slowed {float(settings.slow):g}" if settings.slow > 1 else f"sped up {float(1 / settings.slow):g}"
        rates += f", {change} times and shown at the original's pace"
    elif settings.ramp:
        rates += ", along a ramp and shown at the original's pace"
    return Comparison(
        Path(source.name).absolute().name, result_name, rates, size, original.end - source.zero, scale, tracks
    )


@torch.inference_mode()
def _with_motion(
    original: Excerpt, settings: Settings, placed: PlacedModel, display: views.Display, size: tuple[int, int]
) -> Iterator[tuple[Fraction, Sequence[np.ndarray], Motion | None]]:
    """Each frame's time and planes, and its motion to the next frame unless the shot ends with it."""
    model, device = placed
    pipeline = original.pipeline(settings, placed, list)
    encoded: dict[object, object] = {}
    for span in pipeline.spans(pipeline.source_frames(original.start)):
        window, motion = span.window, None
        if window.second:
            pair = (window.first, window.second)
            encoded = {frame: encoded[frame] for frame in pair if frame in encoded}
            for frame in pair:
                if frame not in encoded:
                    encoded[frame] = model.encode(display.rgb(frame.picture.arrays).to(device))
            flow, inverse_depth = model.flow_and_depth(model.estimate(encoded[window.first], encoded[window.second]))
            nearness = views.nearness(display.place(inverse_depth, size))
            motion = display.place_flow(flow, size).astype(np.float16), nearness.astype(np.float16)
        yield span.start, window.first.picture.arrays, motion
        if span.is_last:  # A loop goes on for ever.
            return

"""Turns source frames into output frames, for files, pipes, arrays and the compare page alike."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, TypeVar

import numpy as np

from dain.analysis.cuts import Verdict
from dain.analysis.repeats import mark_repeats
from dain.notices import Notices
from dain.options import Settings
from dain.timing.spans import LONGEST_REPEAT, SourceFrame, Span, find_spans, widen_windows
from dain.timing.timeline import Timeline

from . import measures
from .device.model_settings import choose_model_settings
from .device.placement import PlacedModel, is_out_of_memory
from .device.renderer import Rendered, Renderer
from .fields import REACH_FRAMES, FieldReader
from .footage import Footage, Planes
from .live import LiveRun, stamp
from .looping import laps, laps_of_pipe
from .shutter import Shutter
from .steps import Step, plan_steps, sharp_moment
from .still_areas import StillAreas
from .tensors import TensorPlanes
from .threads import Threads, inline, lazy_map, parallel_map, read_ahead

Frame = TypeVar("Frame")
PairTest = Callable[[Planes, Planes], bool]

# Each queue holds at most this many frames, and fewer if they are larger than 1080p. A blurred frame's step holds on to
# many source frames.
_MAX_QUEUED, _MAX_QUEUED_FOR_GPU, _MAX_QUEUED_WITH_BLUR = 6, 16, 2
_STEPS_PER_QUEUED_FRAME = 3  # Beside a GPU. The network goes on with them while a cut is examined.
_READ_AHEAD = 3  # Frames, where the caller's own thread reads them.
_LONGEST_CURVED_SECONDS, _LONGEST_CURVED_FRAMES = Fraction(1, 2), 2


@dataclass(frozen=True)
class Pipeline(Generic[Frame]):
    """The stages from footage to output frames. `keep` copies a frame's planes into the form that the caller wants."""

    footage: Footage
    timeline: Timeline
    settings: Settings
    placed: PlacedModel
    keep: Callable[[Sequence[np.ndarray]], Frame]
    notices: Notices
    may_drop: bool = True  # Whether a live run may leave frames out. Each frame must then carry its time.
    keeps_copies: bool = True  # If not, `keep` is too quick to be worth a thread.

    def frames(
        self, since: Fraction | None = None, until: Fraction | None = None, threads: Threads | None = None
    ) -> Iterator[tuple[Step, Frame | None]]:
        """The output of the source frames that start in since..until. It does not depend on where that stretch lies.

        With `threads`, the stages run ahead in threads of their own. Otherwise the footage is read, and the network
        runs, in the caller's thread.
        """
        since = self.footage.first if since is None else since
        prefetch = threads.prefetch if threads else inline
        if self._is_live:
            arrivals = prefetch("decode", map(stamp, self.source_frames(since)), 1, True)
            return lazy_map(self.copy_out, LiveRun(self).render(arrivals))
        frames, depth, may_stall = self.source_frames(since - self._lookback), self._depth, self.footage.end is None
        if not self._uses_pools:
            steps = self.steps(self.spans(prefetch("decode", frames, depth, may_stall)), since, until)
            return lazy_map(self.copy_out, prefetch("network", self.generate(prefetch("cuts", steps, depth)), depth))
        ahead, lead = (prefetch, depth) if threads else (read_ahead, min(depth, _READ_AHEAD))
        frames = parallel_map(self._prepared, frames, lambda started: ahead("decode", started, lead, may_stall))
        steps = self.steps(self.spans(frames), since, until)
        steps = prefetch("cuts", steps, depth if self.timeline.exposure else depth * _STEPS_PER_QUEUED_FRAME)
        rendered = self.generate(steps)
        if not self.keeps_copies:
            return lazy_map(self.copy_out, prefetch("network", rendered, depth))
        return parallel_map(self.copy_out, rendered, lambda started: ahead("network", started, lead))

    def source_frames(self, since: Fraction) -> Iterator[SourceFrame[Planes]]:
        footage = self.footage
        if not self.settings.loop:
            return self._read(since)
        if footage.end is None:
            return laps_of_pipe(self._read(since), self._lookback)
        return laps(self._read, since, footage.first, footage.end)

    def spans(
        self,
        frames: Iterable[SourceFrame[Planes]],
        judge_cut: Callable[[Planes, Planes], Verdict] | None = None,
        moves: PairTest | None = None,
        earlier: Planes | None = None,
    ) -> Iterator[Span[Planes]]:
        """A caller who already knows some of the answers may stand in for `self.judge_cut` and `self.moves`.

        `earlier` is the picture before these frames, if it is known.
        """

        def is_cut(first: Planes, second: Planes, beside: Iterable[tuple[Planes, Planes]]) -> bool:
            verdict = (judge_cut or self.judge_cut)(first, second)
            # Between photos, a sudden zoom is the camera's.
            return verdict.is_cut(() if self.footage.is_hand_held else ((a.thumbnail, b.thumbnail) for a, b in beside))

        if self.settings.dedup:
            in_pool = functools.partial(parallel_map, ahead=functools.partial(read_ahead, "repeats", depth=_READ_AHEAD))
            frames = mark_repeats(frames, lambda planes: planes.thumbnail, in_pool if self._uses_pools else None)
        spans = find_spans(frames, is_cut if self.settings.cuts else None, earlier)
        return widen_windows(spans, moves or self.moves, self._longest_curved) if self._curves else spans

    def steps(self, spans: Iterable[Span[Planes]], since: Fraction, until: Fraction | None) -> Iterator[Step]:
        if not self.timeline.exposure:
            moments = functools.partial(sharp_moment, self.timeline)
            return plan_steps(self._chosen(spans, since, until), self.timeline, moments)
        shutter = Shutter(self.timeline)
        return plan_steps(self._chosen(shutter.watch(spans), since, until), self.timeline, shutter.moments)

    def renderer(self) -> Renderer:
        picture = self.footage.picture
        model_settings = choose_model_settings(self.placed.model, picture, self.settings, self.footage.is_hand_held)
        return Renderer(self.placed, model_settings, picture, self._still_areas, self.notices)

    def generate(self, steps: Iterable[Step]) -> Iterator[Rendered]:
        with contextlib.closing(self.renderer()) as renderer:
            yield from renderer.render(steps)

    def copy_out(self, rendered: Rendered) -> tuple[Step, Frame | None]:
        step, planes = rendered
        if planes is None and step.slot:
            planes = step.moments[0].window.first.picture.arrays
        return step, None if planes is None else self.keep(planes)

    def judge_cut(self, first: Planes, second: Planes) -> Verdict:
        return measures.judge_cut(first.thumbnail, second.thumbnail, self.settings.cut_sensitivity)

    def moves(self, first: Planes, second: Planes) -> bool:
        return first.moves_to(second)

    def _read(self, since: Fraction) -> Iterator[SourceFrame[Planes]]:
        for frame in self._fields.pictures(since - REACH_FRAMES / self.footage.rate):
            yield frame.showing(self.footage.planes(frame.picture, self.footage.picture.layout, self._still_areas))

    def _prepared(self, frame: SourceFrame[Planes]) -> SourceFrame[Planes]:
        """Does the work on whole pictures that would otherwise hold up later stages."""
        if self.placed.device.type == "cuda" and not self.timeline.exposure:  # A blur holds too many frames to pin.
            try:
                frame.picture.pin()
            except RuntimeError as error:
                if not is_out_of_memory(error):  # The renderer meets that too, and reports what it does about it.
                    raise
        if self.settings.cuts or self.settings.dedup or self._curves:
            _ = frame.picture.thumbnail
        return frame

    def _chosen(self, spans: Iterable[Span[Planes]], since: Fraction, until: Fraction | None) -> Iterator[Span[Planes]]:
        """The spans in since..until. Those around them were read only as context."""
        until = self.footage.end if until is None and self.settings.loop else until
        for span in itertools.dropwhile(lambda span: span.start < since, spans):
            if until is not None and span.start >= until:
                return
            if span.is_last and span.ends_in_cut:
                self.notices.add("the last frame and the first are different shots, so the loop holds and then cuts")
            yield span
            if span.is_last:
                return

    @functools.cached_property
    def _fields(self) -> FieldReader:
        return FieldReader(self.footage, self.settings.fields, self.notices, self._is_live)

    @functools.cached_property
    def _still_areas(self) -> StillAreas | None:
        return StillAreas(self.settings.still_mask, self.footage.picture) if self.settings.still_mask else None

    @property
    def _is_live(self) -> bool:
        """A file can wait, so it takes the usual way."""
        return self.settings.live and self.footage.end is None

    @property
    def _uses_pools(self) -> bool:
        """One core cannot pass over a whole frame in the time that a GPU takes to make one. Tensors need no core."""
        return self.placed.device.type != "cpu" and self.footage.planes is not TensorPlanes

    @property
    def _depth(self) -> int:
        most, picture = _MAX_QUEUED_FOR_GPU if self._uses_pools else _MAX_QUEUED, self.footage.picture
        fitting = math.ceil(most * 1920 * 1080 / (picture.width * picture.height))
        return min(fitting, _MAX_QUEUED_WITH_BLUR if self.timeline.exposure else most)

    @property
    def _curves(self) -> bool:
        return self.settings.curves and self.placed.model.has_curves and not self.footage.is_hand_held

    @property
    def _longest_curved(self) -> Fraction:
        longest = max(_LONGEST_CURVED_SECONDS, _LONGEST_CURVED_FRAMES / self.footage.rate)
        return min(longest, self.timeline.still or longest)

    @property
    def _lookback(self) -> Fraction:
        """How many seconds of earlier footage can affect an output frame."""
        runs_of_repeats = self.settings.dedup * (1 + self._curves)
        windows = self._curves * self._longest_curved + runs_of_repeats * LONGEST_REPEAT
        pair_before_a_cut = self.settings.cuts / self.footage.rate
        return self.timeline.exposure_reach + windows + pair_before_a_cut

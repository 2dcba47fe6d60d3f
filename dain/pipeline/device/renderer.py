"""Runs the network over a stream of steps. It recovers if the device runs out of memory, or a frame holds NaN."""

import collections
import contextlib
import gc
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from dain.errors import DainError
from dain.media.picture import PictureFormat
from dain.notices import Notices
from dain.pipeline.colour.linear import keep_within
from dain.pipeline.copies import Copy
from dain.pipeline.steps import Step
from dain.pipeline.still_areas import StillAreas
from dain.pipeline.tensors import TensorPlanes

from .model_settings import ModelSettings
from .placement import CPU, PlacedModel, is_out_of_memory, on_device
from .precision import choose_precision
from .session import NotFiniteError, RenderSession

Rendered = tuple[Step, Sequence[np.ndarray] | None]

# Frames that a GPU may be working on while the host prepares the next, and steps that may wait behind them.
_LOOKAHEAD, _MAX_WAITING = 4, 8


class Fallback(NamedTuple):
    device: torch.device
    settings: ModelSettings
    notice: str


def fallbacks(device: torch.device, settings: ModelSettings) -> Iterator[Fallback]:
    """What to try each time that memory runs out. Frames are always made whole, so none of these shows seams."""
    yield Fallback(device, settings, f"{device} ran out of memory; freed its caches, and going on one frame at a time")
    for place in dict.fromkeys([device, CPU]):
        if place != device:
            yield Fallback(
                CPU, settings, f"{device} ran out of memory again; going on with the CPU, which is much slower"
            )
        for scale in settings.smaller_scales:
            notice = f"{place} ran out of memory again; going on at --scale {scale:g}, which follows less detail"
            yield Fallback(place, settings._replace(scale=scale), notice)


class Renderer:
    """Renders steps on one device. It keeps the device's memory from its first frame until it is closed."""

    def __init__(
        self,
        placed: PlacedModel,
        settings: ModelSettings,
        picture: PictureFormat,
        still_areas: StillAreas | None,
        notices: Notices,
    ) -> None:
        self._model, self._device = placed
        self._settings = settings
        self._picture = picture
        self._still_areas = still_areas
        self._notices = notices
        self._lookahead = _LOOKAHEAD if self._device.type == "cuda" else 0
        self._fallbacks = fallbacks(self._device, settings)
        self._session: RenderSession | None = None
        self._precision = "float32"  # That of the open session.
        self._has_overflowed = False
        self._pending: collections.deque[tuple[Step, Copy | None]] = collections.deque()

    def render(self, steps: Iterable[Step]) -> Iterator[Rendered]:
        """Each step in order, with its planes if it is generated. A later call may take over at any point."""
        while self._pending:
            if output := self._pending.popleft()[1]:
                output.wait()  # Its buffer is about to be used again.
        return self._run(steps)

    def _run(self, steps: Iterable[Step]) -> Iterator[Rendered]:
        for step in steps:
            while not self._start(step):
                yield from self._collect(leave=0)
                self._fall_back()
            yield from self._collect(leave=self._lookahead)
        yield from self._collect(leave=0)

    @torch.inference_mode(False)  # Its buffers outlive the mode that the caller happens to be in.
    def _open_session(self, step: Step) -> RenderSession:
        model = on_device(self._model, self._device)
        asked = "float32" if self._has_overflowed else self._settings.precision
        self._precision = choose_precision(model, self._device, asked, self._notices)
        settings = self._settings._replace(precision=self._precision)
        tensors = isinstance(step.span.frame.picture, TensorPlanes)
        return RenderSession(model, settings, self._picture, self._device, self._lookahead, tensors)

    def _start(self, step: Step) -> bool:
        """Queues the work for one step. Returns False if memory ran out."""
        output = None
        if step.is_generated:
            try:
                with torch.cuda.device(self._device) if self._device.type == "cuda" else contextlib.nullcontext():
                    if self._session is None:
                        self._session = self._open_session(step)
                    output = self._session.start(step.moments)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    return False
                raise
        self._pending.append((step, output))
        return True

    def _collect(self, leave: int) -> Iterator[Rendered]:
        while self._pending:
            started = sum(output is not None for _, output in self._pending)
            if self._pending[0][1] and started <= leave and len(self._pending) <= _MAX_WAITING:
                return
            step, output = self._pending.popleft()
            if output and self._session:
                try:
                    planes = self._session.finish(output)
                except NotFiniteError:
                    again = [step, *(later for later, _ in self._pending)]
                    self.close()
                    if self._precision == "float32":
                        raise
                    self._go_on_in_float32()
                    yield from self._run(again)
                    return
                if self._picture.is_linear:
                    keep_within(planes, step.moments)
                if self._still_areas:
                    self._still_areas.restore(planes, step.span.frame.picture.arrays)
                yield step, planes
            else:
                yield step, None

    def _go_on_in_float32(self) -> None:
        if self._settings.precision:
            raise DainError(f"a frame holds NaN in {self._precision}; run again without --precision")
        self._notices.add(f"a frame held NaN in {self._precision}; made it again, and going on in float32")
        self._has_overflowed = True

    def _fall_back(self) -> None:
        self.close()
        gc.collect()
        if empty_cache := getattr(torch.get_device_module(self._device), "empty_cache", None):
            empty_cache()
        fallback = next(self._fallbacks, None)
        if fallback is None:
            raise DainError(f"there is not enough memory for frames of {self._picture.width}x{self._picture.height}")
        self._device, self._settings, self._lookahead = fallback.device, fallback.settings, 0
        self._notices.add(fallback.notice)

    def close(self) -> None:
        if self._session and self._device.type == "cuda":
            torch.cuda.synchronize(self._device)  # Copies on other streams may still be using the buffers.
        self._pending.clear()
        self._session = None

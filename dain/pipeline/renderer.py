"""Runs the network over a stream of steps, and finishes them even when the device runs out of memory."""

import collections
import contextlib
import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np
import torch

from dain.errors import DainError
from dain.media.picture import PictureFormat
from dain.models import Interpolator
from dain.notices import Notices

from .colour import Colours
from .placement import CPU, is_out_of_memory, on_device
from .steps import Planes, Step
from .transfer import Buffer, buffer_ring

Frame = TypeVar("Frame")

# Steps that a GPU may be working on while the host prepares the next.
_LOOKAHEAD = 4


class _Session:
    """All that one device holds for one job. Dropping it frees the device."""

    def __init__(self, model: Interpolator, picture: PictureFormat, device: torch.device, lookahead: int) -> None:
        self._colours = Colours(picture, device)
        self._inputs = buffer_ring(2 if lookahead else 1, self._colours.packed_bytes, device)
        self._outputs = buffer_ring(lookahead + 1, self._colours.packed_bytes, device)
        self._rgb = torch.empty(self._colours.rgb_shape, dtype=torch.float32, device=device)
        self._stream = on_device(model, device).stream()
        self._pushed: list[Planes] = []

    def start(self, first: Planes, second: Planes, t: float) -> Buffer:
        if self._pushed != [first, second]:
            if self._pushed[-1:] != [first]:
                self._push(first)
            self._push(second)
            self._pushed = [first, second]
        buffer = next(self._outputs)
        self._colours.to_planes(self._stream.render(t).float().contiguous(), buffer.device)
        buffer.download()
        return buffer

    def finish(self, buffer: Buffer) -> list[np.ndarray]:
        buffer.wait()
        return self._colours.planes(buffer.host)

    def _push(self, picture: Planes) -> None:
        buffer = next(self._inputs)
        buffer.wait()
        for target, source in zip(self._colours.planes(buffer.host), picture.arrays, strict=True):
            np.copyto(target, source)
        with buffer.uploaded() as packed:
            self._colours.to_rgb(packed, self._rgb)
        self._stream.push(self._rgb)


class Renderer(Generic[Frame]):
    """`keep` copies a frame's planes, which are only lent to it, into whatever the caller wants."""

    def __init__(
        self,
        model: Interpolator,
        device: torch.device,
        picture: PictureFormat,
        keep: Callable[[Sequence[np.ndarray]], Frame],
        notices: Notices,
    ) -> None:
        self._model = model
        self._device = device
        self._picture = picture
        self._keep = keep
        self._notices = notices
        self._lookahead = _LOOKAHEAD if device.type == "cuda" else 0
        self._has_retried = False
        self._session: _Session | None = None
        self._pending: collections.deque[tuple[Step, Buffer | None]] = collections.deque()

    def render(self, steps: Iterable[Step]) -> Iterator[tuple[Step, Frame | None]]:
        """Each step with its frame, in order."""
        try:
            for step in steps:
                while not self._start(step):
                    yield from self._collect(leave=0)
                    self._retreat()
                yield from self._collect(leave=self._lookahead)
            yield from self._collect(leave=0)
        finally:
            self._release()

    def _start(self, step: Step) -> bool:
        """False if memory ran out."""
        buffer = None
        if step.t and step.span.second:
            try:
                with torch.cuda.device(self._device) if self._device.type == "cuda" else contextlib.nullcontext():
                    self._session = self._session or _Session(self._model, self._picture, self._device, self._lookahead)
                    buffer = self._session.start(step.span.first.picture, step.span.second.picture, step.t)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    return False
                raise
        self._pending.append((step, buffer))
        return True

    def _collect(self, leave: int) -> Iterator[tuple[Step, Frame | None]]:
        while len(self._pending) > leave:
            step, buffer = self._pending.popleft()
            planes = self._session.finish(buffer) if buffer and self._session else step.span.first.picture.arrays
            yield step, self._keep(planes) if step.slot else None

    def _retreat(self) -> None:
        """Frames are always made whole, so whichever way the job carries on, it shows no seams."""
        self._release()
        gc.collect()
        if self._device.type == "cuda":
            torch.cuda.empty_cache()
        self._lookahead = 0
        if not self._has_retried:
            self._has_retried = True
            self._notices.add(f"{self._device} ran out of memory; freed its caches, and going on one frame at a time")
        elif self._device != CPU:
            self._notices.add(f"{self._device} ran out of memory again; going on with the CPU, which is much slower")
            self._device = CPU
        else:
            raise DainError(f"there is not enough memory for frames of {self._picture.width}x{self._picture.height}")

    def _release(self) -> None:
        if self._session and self._device.type == "cuda":
            torch.cuda.synchronize(self._device)  # Copies on other streams may still be using the buffers.
        self._pending.clear()
        self._session = None

"""The stock network over consecutive frames, on a device that has none of our kernels."""

import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from dain.models.graphs import Replayer
from dain.models.network.light.plain import find_tone_curves
from dain.models.network.motion.background import background_flow
from dain.models.network.stillness.overlays import find_overlays
from dain.models.network.stream import NetworkStream

Tree = TypeVar("Tree")


class PlainStream(NetworkStream):
    """Nothing here waits for the device. Where it has CUDA graphs, each step replays as one.

    A graph reads and writes fixed addresses. So the frame and the time come in through buffers, and what one step
    leaves for the next is copied into its slot's.
    """

    def _prepare(self, shape: torch.Size) -> None:
        super()._prepare(shape)
        self._model = copy.deepcopy(self._model)
        self._model.to(self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._replayer = Replayer(self._device)
        self._picture = torch.empty(shape, dtype=torch.float32, device=self._device)
        self._result = self._picture if self._lent is None else self._lent
        self._moment = self._picture.new_empty(3).unbind()
        self._of_frames, self._of_pairs = _SlotBuffers(self._slots), _SlotBuffers(self._slots)

    def _run(self, step: Callable[..., None], slot: int, **variant: bool) -> None:
        named: Any = functools.partial(step, **variant)
        named.__name__ = f"{step.__name__} {variant}"
        self._replayer.run(named, slot)

    def _encode_plain(self, frame: Tensor, slot: int) -> None:
        self._picture.copy_(frame)
        self._run(self._encode_step, slot)

    def _encode_step(self, slot: int) -> None:
        self._frames[slot], self._encodings[slot] = self._of_frames.keep(self._encoded_frame(self._picture), slot)

    def _estimate_plain(self, slot: int) -> None:
        self._run(self._estimate_step, slot)

    def _estimate_step(self, slot: int) -> None:
        slots = (slot - 1) % self._slots, slot
        # The overlays are a few large operations, and fill the gaps between the pyramid's many small ones.
        with self._replayer.branch() as join:
            overlays = find_overlays(*(self._whole_frame(each) for each in slots))
        motion = self._pair_motion(slot)
        background = background_flow(motion.states) if motion.background is None else motion.background
        curves = find_tone_curves(motion.first.frame, motion.second.frame, background)
        join()
        motion = motion._replace(
            states=motion.states[:1], choices=(), tone_curves=curves, overlays=overlays, background=background
        )
        self._motions[slot] = self._of_pairs.keep(motion, slot, shared=self._of_frames)

    def _render_plain(self, slot: int, t: float, before: float | None, after: float | None) -> Tensor:
        if self._stages.rendering is None:  # The splat takes its time from the host.
            return super()._render_plain(slot, t, before, after)
        for buffer, value in zip(self._moment, (t, before, after), strict=True):
            if value is not None:
                buffer.fill_(value)
        self._run(self._render_step, slot, has_before=before is not None, has_after=after is not None)
        return self._result

    def _render_step(self, slot: int, has_before: bool, has_after: bool) -> None:
        t, before, after = self._moment
        motion = self._window(slot, before if has_before else None, after if has_after else None)
        self._result.copy_(self._model.render(motion, t))


class _SlotBuffers:
    """Each slot's own memory for the tensors in nested tuples and lists, whose shapes never change."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._buffers: list[list[Tensor]] = []

    def holds(self, tensor: Tensor) -> bool:
        return any(tensor is buffer for buffers in self._buffers for buffer in buffers)

    def keep(self, tree: Tree, slot: int, shared: "_SlotBuffers | None" = None) -> Tree:
        """The same tree in the slot's memory. What lies in `shared` stays there."""
        places = itertools.count()

        def kept(leaf: object) -> object:
            if not isinstance(leaf, Tensor) or (shared and shared.holds(leaf)):
                return leaf
            # All are made in the first run, as memory from within a graph is other graphs' scratch space too.
            if (place := next(places)) == len(self._buffers):
                self._buffers.append([torch.empty_like(leaf) for _ in range(self._slots)])
            return self._buffers[place][slot].copy_(leaf)

        return _mapped(kept, tree)


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, tuple | list):
        return function(tree)
    return getattr(tree, "_make", type(tree))([_mapped(function, branch) for branch in tree])

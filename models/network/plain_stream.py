"""The stock network over consecutive frames, on a device that has none of our kernels."""

import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from dain.models.graphs import Replayer, Urgency
from dain.models.network.light.plain import find_tone_curves
from dain.models.network.motion.background import background_flow
from dain.models.network.stillness.overlays import find_overlays, may_have_overlays
from dain.models.network.stream import NetworkStream

Tree = TypeVar("Tree")


class _Needs(NamedTuple):
    """Work that most pairs can do without. It is half of a frame's, because the plain form does it for every pixel."""

    overlays: bool
    light: bool
    rolls: bool
    tracks: bool


class PlainStream(NetworkStream):
    """Where the device has CUDA graphs, each step replays as one.

    A graph reads and writes fixed addresses. So the frame and the time come in through buffers, and what one step
    leaves for the next is copied into its slot's. The host waits once for each pair, to learn its `_Needs`.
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
        self._flags = self._picture.new_empty(self._slots, len(_Needs._fields))
        self._needs: dict[int, Callable[[], _Needs]] = {}
        self._expects_overlays, self._has_overlays = True, [False] * self._slots

    def _run(self, step: Callable[..., None], slot: int, **variant: object) -> None:
        named: Any = functools.partial(step, **variant)
        named.__name__ = f"{step.__name__} {variant}"
        self._replayer.run(named, slot)

    def _encode_plain(self, frame: Tensor, slot: int) -> None:
        self._picture.copy_(frame)
        self._run(self._encode_step, slot)

    def _encode_step(self, slot: int) -> None:
        self._frames[slot], self._encodings[slot] = self._of_frames.keep(self._encoded_frame(self._picture), slot)

    def _estimate_plain(self, slot: int) -> None:
        self._run(self._estimate_step, slot, finds_overlays=self._expects_overlays)
        self._has_overlays[slot], self._needs[slot] = self._expects_overlays, _read_later(self._flags[slot])

    def _estimate_step(self, slot: int, finds_overlays: bool) -> None:
        first, second = self._whole_pair(slot)
        # The overlays are a few large operations, and fill the gaps between the pyramid's many small ones.
        with self._replayer.branch(Urgency.LOWEST) as join:
            amid_motion = may_have_overlays(first, second)
            overlays = (
                find_overlays(first, second) if finds_overlays else torch.zeros_like(first[:, :1], dtype=torch.bool)
            )
        motion = self._pair_motion(slot)
        background = background_flow(motion.states) if motion.background is None else motion.background
        curves = find_tone_curves(motion.first.frame, motion.second.frame, background)
        join()
        overlays = motion.without_lookalikes(overlays) if finds_overlays else overlays
        for flag, values in zip(
            self._flags[slot], (amid_motion, curves, motion.overlay_velocity, motion.blobs), strict=True
        ):
            flag.fill_(0 if values is None else values.abs().amax())
        motion = motion._replace(
            states=motion.states[:1], choices=(), tone_curves=curves, overlays=overlays, background=background
        )
        self._motions[slot] = self._of_pairs.keep(motion, slot, shared=self._of_frames)

    def _whole_pair(self, slot: int) -> tuple[Tensor, Tensor]:
        return self._whole_frame((slot - 1) % self._slots), self._whole_frame(slot)

    def _overlays_step(self, slot: int) -> None:
        overlays = self._motions[slot].overlays
        assert overlays is not None
        overlays.copy_(self._motions[slot].without_lookalikes(find_overlays(*self._whole_pair(slot))))

    def _render_plain(self, slot: int, t: float, before: float | None, after: float | None) -> Tensor:
        needs = self._needs[slot]()
        self._expects_overlays = needs.overlays
        if needs.overlays and not self._has_overlays[slot]:
            self._run(self._overlays_step, slot)
            self._has_overlays[slot] = True
        if self._stages.rendering is None:  # The splat takes its time from the host.
            return super()._render_plain(slot, t, before, after)
        for buffer, value in zip(self._moment, (t, before, after), strict=True):
            if value is not None:
                buffer.fill_(value)
        sides = before is not None, after is not None
        self._run(self._render_step, slot, sides=sides, needs=needs._replace(overlays=False))
        return self._result

    def _render_step(self, slot: int, sides: tuple[bool, bool], needs: _Needs) -> None:
        t, before, after = self._moment
        motion = self._window(slot, before if sides[0] else None, after if sides[1] else None)
        blobs = motion.blobs if needs.tracks else None
        motion = motion._replace(light_changes=needs.light, overlay_rolls=needs.rolls, blobs=blobs)
        self._result.copy_(self._model.render(motion, t))


def _read_later(flags: Tensor) -> Callable[[], _Needs]:
    """With curves, the next pair's work is queued before these are read. A CUDA device goes on with it meanwhile."""
    arrival = torch.cuda.Event() if flags.is_cuda else None
    if arrival is not None:
        stream, flags = torch.cuda.current_stream(flags.device), flags.to("cpu", non_blocking=True)
        arrival.record(stream)

    @functools.cache
    def read() -> _Needs:
        if arrival is not None:
            arrival.synchronize()
        return _Needs(*map(bool, flags.tolist()))

    return read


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

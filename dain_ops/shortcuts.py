"""Lets an eager call repeat the allocations and launches of an earlier one with the same signature.

On a GPU, checking the arguments and choosing kernels takes longer than a small op's kernels do. Neither depends on the
tensors' values, so both are done once for each signature: the tensors' shapes, strides, types and devices, and
the options.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec

import torch
from torch import Tensor

from .launching import are_aligned
from .registration import OpCall
from .runtime.library import Launch, packer, requested_backend
from .runtime.recording import recording
from .runtime.torch_internals import allocator, may_skip_dispatcher, ops_are_watched, signature_guard

Arguments = ParamSpec("Arguments")

# For each function. An image pyramid needs one for each level, and twice that if it also runs without autograd.
_MAX_SIGNATURES = 32
_PLAIN_OPTIONS = {bool, int, float, type(None)}
_address = Tensor.data_ptr


class _Shortcut:
    """A recorded call, which can be replayed on other tensors of the same signature."""

    def __init__(self, call: OpCall, scratch: Sequence[Tensor], launches: Sequence[Launch]) -> None:
        self.op, self.options = call.op, call.options
        self._device_index = call.inputs[0].get_device()
        self._output_count = len(call.outputs)
        made = [*call.outputs, *scratch]
        self._allocations = [(tuple(tensor.shape), tensor.stride(), tensor.dtype) for tensor in made]
        # Each launch picks its arguments from one list: the addresses, and then the constants.
        places = {id(tensor): place for place, tensor in enumerate([*call.inputs, *made])}
        self._constants: list[object] = []
        self._launches = []
        for start, arguments, rest in launches:
            picks = [self._place(argument, places) for argument in arguments]
            self._launches.append((start, packer(arguments), operator.itemgetter(*picks), rest))

    def _place(self, argument: object, places: dict[int, int]) -> int:
        if isinstance(argument, Tensor):
            return places[id(argument)]
        self._constants.append(argument)
        return len(places) + len(self._constants) - 1

    def compute(self, inputs: Sequence[Tensor], options: Sequence[Any]) -> list[Tensor]:
        made = [*itertools.starmap(allocator(self._device_index), self._allocations)]
        values = [*map(_address, inputs), *map(_address, made), *self._constants]
        for start, pack, pick, rest in self._launches:
            start(pack(*pick(values)), *rest)
        return made[: self._output_count]


class _CacheEntry(NamedTuple):
    fits: Callable[..., bool]
    options: tuple[object, ...]
    shortcut: _Shortcut | None


_CACHE: dict[object, tuple[_CacheEntry, ...]] = {}  # Tuples, because another thread may be reading one.


def with_shortcuts(tensors: int) -> Callable[[Callable[Arguments, Tensor]], Callable[Arguments, Tensor]]:
    """For a function that checks its arguments and calls one `Op`. They come by position, with this many tensors first.

    The op's `forward` may only launch kernels and ask for `scratch`: a write by any torch op would not be repeated.
    A call that converts or copies a tensor gets no shortcut.
    """

    def decorate(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(function)
        def call(*arguments: Any) -> Tensor:
            if torch.compiler.is_compiling() or not _shortcuts_are_allowed():
                return function(*arguments)
            inputs, given = arguments[:tensors], arguments[tensors:]
            options = (*map(type, given), *given)  # 1.0 equals 1, but may be refused.
            for fits, known, shortcut in _CACHE.get(function, ()):
                if fits(*inputs) and known == options:
                    if shortcut and are_aligned(inputs):
                        return shortcut.op.run_eagerly(shortcut.compute, inputs, shortcut.options)
                    return function(*arguments)
            with recording() as events:
                result = function(*arguments)
            if _are_ordinary(inputs) and _PLAIN_OPTIONS.issuperset(map(type, given)):
                entry = _CacheEntry(signature_guard(inputs), options, _find_shortcut(events, inputs, result))
                _CACHE[function] = (entry, *_CACHE.get(function, ()))[:_MAX_SIGNATURES]
            return result

        return call

    return decorate


def _shortcuts_are_allowed() -> bool:
    return not (ops_are_watched() or torch.are_deterministic_algorithms_enabled() or requested_backend() == "reference")


def _are_ordinary(inputs: Sequence[Tensor]) -> bool:
    """Whether a call with these can be replayed. If a tensor came twice, its launches would not show its two roles."""
    return may_skip_dispatcher(inputs) and len(set(map(id, inputs))) == len(inputs) and are_aligned(inputs)


def _find_shortcut(events: Sequence[object], inputs: Sequence[Tensor], result: Tensor) -> _Shortcut | None:
    calls = [event for event in events if isinstance(event, OpCall)]
    scratch = [event for event in events if isinstance(event, Tensor)]
    launches = [event for event in events if isinstance(event, Launch)]
    if len(calls) != 1 or not launches:
        return None
    (call,) = calls
    if [*map(id, call.inputs), id(call.outputs[0])] != [*map(id, inputs), id(result)]:
        return None
    known = set(map(id, [*inputs, *call.outputs, *scratch]))
    launched = {id(each) for launch in launches for each in launch.arguments if isinstance(each, Tensor)}
    return _Shortcut(call, scratch, launches) if launched <= known else None

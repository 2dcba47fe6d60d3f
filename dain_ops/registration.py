"""Turns a reference and a pair of kernel launchers into a torch op with a fake kernel and gradients."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .checks import MAX_ELEMENTS, autocast_is_on, check_indexable
from .runtime import BackendStatus, KernelLibrary
from .runtime.recording import RECORDING
from .runtime.torch_internals import autograd_is_watching, bare_apply, is_transformed, may_skip_dispatcher

KERNELS = KernelLibrary(Path(__file__).parent, trial="dain_ops.selftest")
_LIBRARY = torch.library.Library("dain_ops", "DEF")
_META = torch.device("meta")

Gradients = Sequence[Tensor | None]
Compute = Callable[[Sequence[Tensor], Sequence[Any]], Sequence[Tensor]]  # From inputs and options to result and extras.


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type of coordinates and sums: Wide<T> in kernel.h."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype.itemsize == 2 else tensor


def backend(device: torch.device | str = "cpu") -> BackendStatus:
    """Which back end runs the ops on this device, and why. The first call for the CPU may compile."""
    return KERNELS.status(torch.device(device))


def _runs_natively(device: torch.device) -> bool:
    return device == _META or KERNELS.is_native(device)


# What torch.compiler.assume_constant_result does, without the two seconds that it takes to import dynamo.
_runs_natively._dynamo_marked_constant = True  # type: ignore[attr-defined]


class OpCall(NamedTuple):
    """A recorded forward pass."""

    op: "Op"
    inputs: Sequence[Tensor]
    options: Sequence[Any]
    outputs: Sequence[Tensor]


class Op:
    """Registers torch.ops.dain_ops.<name> and _<name>_backward. Call it with checked arguments, by position.

    `tensors` names the inputs, and `options` is the schema of what follows them, such as "int size, bool flag".
    The result has the first input's dtype, or its wide form if `wide_result`. The launchers get contiguous tensors
    of fewer than 2**31 elements, which are float32 or float64 on the CPU:

    - `reference(*inputs, *options)` is the op in plain PyTorch. It gets float32 or float64, with autocast off.
    - `allocate(*inputs, *options)` returns the empty, contiguous result, and then `extras` more tensors that
      backward needs. It is the fake kernel too, so it must not read values.
    - `forward(*outputs, *inputs, *options)` fills them in. It is skipped if the result is empty.
    - `backward(needs, grad, *inputs, *kept, *options)` returns a contiguous gradient, in the input's dtype, for each
      input whose flag in `needs` is set, and anything for the others. `kept` is the result if `keeps_result`, and
      then the extras. It is skipped if the result is empty.
    """

    def __init__(
        self,
        name: str,
        tensors: Sequence[str],
        options: str = "",
        *,
        reference: Callable[..., Tensor],
        allocate: Callable[..., Sequence[Tensor]],
        forward: Callable[..., None],
        backward: Callable[..., Gradients],
        extras: int = 0,
        keeps_result: bool = False,
        wide_result: bool = False,
    ) -> None:
        self.name = name
        self._names = tuple(tensors)
        self._count = len(tensors)
        self._first_kept = 0 if keeps_result else 1
        self._kept_count = extras + keeps_result
        self._has_extras = extras > 0
        self._wide_result = wide_result
        self._reference, self._allocate, self._forward, self._backward = reference, allocate, forward, backward

        inputs = [f"Tensor {tensor}" for tensor in tensors]
        kept = [f"Tensor kept{index}" for index in range(self._kept_count)]
        rest = [options] if options else []
        outputs = f"({', '.join(['Tensor'] * (1 + extras))})" if extras else "Tensor"
        self.forward_op = _define(name, [*inputs, *rest], outputs, self._run_forward, self._fake_forward)
        self.backward_op = _define(
            f"_{name}_backward",
            ["bool[] needs", "Tensor grad", *inputs, *kept, *rest],
            "Tensor[]",
            self._run_backward,
            self._fake_backward,
        )
        torch.library.register_autograd(self.forward_op, self._differentiate, setup_context=self._save, lib=_LIBRARY)
        # The same steps without the dispatcher, which on a GPU takes longer than a small op's kernels.
        steps = {"forward": staticmethod(self._run_and_save), "backward": staticmethod(self._differentiate_run)}
        self._run_with_autograd = bare_apply(type(name, (torch.autograd.Function,), steps))

    def __call__(self, *arguments: Any) -> Tensor:
        first, inputs = arguments[0], arguments[: self._count]
        # Under torch.func.jvp a custom op would silently give a derivative of zero.
        if not _runs_natively(first.device) or is_transformed(inputs):
            return self.reference(*arguments)
        widen = first.is_cpu and any(tensor.dtype.itemsize == 2 for tensor in inputs)
        passed = self._widened(arguments) if widen else arguments
        if may_skip_dispatcher(inputs):
            result = self.run_eagerly(self._compute, passed[: self._count], passed[self._count :])
        else:
            outputs = self.forward_op(*passed)
            result = outputs[0] if self._has_extras else outputs
        return self._narrowed(result, first) if widen else result

    def run_eagerly(self, compute: Compute, inputs: Sequence[Tensor], options: Sequence[Any]) -> Tensor:
        if autograd_is_watching(inputs):
            return self._run_with_autograd(compute, options, *inputs)
        return compute(inputs, options)[0]

    def reference(self, *arguments: Any) -> Tensor:
        """The same result from plain PyTorch, on any device."""
        first = arguments[0]
        if autocast_is_on(first):
            with torch.autocast(first.device.type, enabled=False):
                return self._narrowed(self._reference(*self._widened(arguments)), first)
        return self._narrowed(self._reference(*self._widened(arguments)), first)

    def _narrowed(self, result: Tensor, first: Tensor) -> Tensor:
        return result if self._wide_result else result.to(first.dtype)

    def _widened(self, arguments: Sequence[Any]) -> list[Any]:
        return [*(widened(tensor) for tensor in arguments[: self._count]), *arguments[self._count :]]

    def _fake_forward(self, *arguments: Any) -> Any:
        outputs = self._allocate(*arguments)
        return tuple(outputs) if self._has_extras else outputs[0]

    def _run_forward(self, *arguments: Any) -> Any:
        outputs = self._compute(arguments[: self._count], arguments[self._count :])
        return tuple(outputs) if self._has_extras else outputs[0]

    def _compute(self, inputs: Sequence[Tensor], options: Sequence[Any]) -> Sequence[Tensor]:
        if max(map(Tensor.numel, inputs)) > MAX_ELEMENTS:
            for name, tensor in zip(self._names, inputs, strict=True):
                check_indexable(name, tensor)
        outputs = self._allocate(*inputs, *options)
        for output in outputs:
            check_indexable("the result", output)
        if outputs[0].numel():
            self._forward(*outputs, *map(Tensor.contiguous, inputs), *options)
        else:
            for extra in outputs[1:]:
                extra.zero_()
        if (events := RECORDING.get()) is not None:
            events.append(OpCall(self, inputs, options, outputs))
        return outputs

    def _fake_backward(self, needs: list[bool], grad: Tensor, *arguments: Any) -> list[Tensor]:
        return [tensor.new_zeros(tensor.shape) for tensor, needed in zip(arguments, needs, strict=False) if needed]

    def _run_backward(self, needs: list[bool], grad: Tensor, *arguments: Any) -> list[Tensor]:
        if not grad.numel():
            return self._fake_backward(needs, grad, *arguments)
        count = self._count + self._kept_count
        tensors = [tensor.contiguous() for tensor in arguments[:count]]
        gradients = self._backward(needs, grad.contiguous(), *tensors, *arguments[count:])
        return [gradient for gradient, needed in zip(gradients, needs, strict=True) if needed and gradient is not None]

    def _run_and_save(self, ctx: Any, compute: Compute, options: Sequence[Any], *inputs: Tensor) -> Tensor:
        outputs = compute(inputs, options)
        ctx.save_for_backward(*inputs, *outputs[self._first_kept :])
        ctx.options = options
        return outputs[0]

    def _differentiate_run(self, ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return (None, None, *self._gradients(ctx, list(ctx.needs_input_grad[2:]), grad))

    def _save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = output if self._has_extras else (output,)
        ctx.save_for_backward(*inputs[: self._count], *outputs[self._first_kept :])
        ctx.options = inputs[self._count :]
        if self._has_extras:
            ctx.mark_non_differentiable(*outputs[1:])
            ctx.set_materialize_grads(False)

    def _differentiate(self, ctx: Any, grad: Tensor | None, *unused: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * (self._count + len(ctx.options))
        return (*self._gradients(ctx, list(ctx.needs_input_grad[: self._count]), grad), *[None] * len(ctx.options))

    def _gradients(self, ctx: Any, needs: list[bool], grad: Tensor) -> Gradients:
        if torch.is_grad_enabled():
            found = iter(self._differentiable_gradients(needs, grad, ctx.saved_tensors[: self._count], ctx.options))
        else:
            tensors = (grad, *ctx.saved_tensors)
            run = self._run_backward if may_skip_dispatcher(tensors) else self.backward_op
            found = iter(run(needs, *tensors, *ctx.options))
        return [next(found) if needed else None for needed in needs]

    def _differentiable_gradients(
        self, needs: list[bool], grad: Tensor, inputs: Sequence[Tensor], options: Sequence[Any]
    ) -> Sequence[Tensor]:
        """For create_graph=True: the kernels give first derivatives only, and the reference gives any order."""
        aliases = [tensor.view_as(tensor) for tensor in inputs]  # Keeps apart a tensor that was passed twice.
        wanted = [tensor for tensor, needed in zip(aliases, needs, strict=True) if needed]
        result = self.reference(*aliases, *options)
        if not result.requires_grad:
            return [torch.zeros_like(tensor) for tensor in wanted]
        return torch.autograd.grad(result, wanted, grad, create_graph=True, materialize_grads=True)


def _define(name: str, arguments: list[str], outputs: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _LIBRARY.define(f"{name}({', '.join(arguments)}) -> {outputs}", tags=(torch.Tag.pt2_compliant_tag,))
    for key in ("CPU", "CUDA"):
        _LIBRARY.impl(name, real, key)
    torch.library.register_fake(f"dain_ops::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.dain_ops, name).default

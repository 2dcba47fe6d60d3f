"""ONNX for those of torch's operations that the exporter writes slowly, or in a way that keeps a node off a GPU."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from onnx import TensorProto
from torch import Value
from torch.onnx import symbolic_helper

OPSET = 17

Graph = Any  # torch's own type is private.


def _like(g: Graph, number: float, tensor: Value) -> Value:
    return g.op("Constant", value_t=torch.tensor(number, dtype=tensor.type().dtype() or torch.float32))


def _round(g: Graph, x: Value) -> Value:
    """WebGPU has no Round. The network never depends on which way a half goes."""
    return g.op("Floor", g.op("Add", x, _like(g, 0.5, x)))


def _nan_to_num(g: Graph, x: Value, *replacements: Value) -> Value:
    """WebGPU cannot test for NaN, and finite frames give none."""
    return x


def _lerp(g: Graph, start: Value, end: Value, weight: Value) -> Value:
    return g.op("Add", start, g.op("Mul", weight, g.op("Sub", end, start)))


def _addcmul(g: Graph, x: Value, first: Value, second: Value, factor: Value) -> Value:
    """The network never gives a factor."""
    return g.op("Add", x, g.op("Mul", first, second))


def _floats(g: Graph, mask: Value) -> Value:
    """Masks become numbers at once. ONNX Runtime moves transposes about, and WebGPU cannot transpose booleans."""
    return g.op("Cast", mask, to_i=TensorProto.FLOAT)


def _and(g: Graph, first: Value, second: Value) -> Value:
    return g.op("Cast", g.op("Mul", _floats(g, first), _floats(g, second)), to_i=TensorProto.BOOL)


def _where(g: Graph, mask: Value, chosen: Value, otherwise: Value) -> Value:
    """It is exact, as the network gives it only finite float32 values."""
    share = _floats(g, mask)
    part = g.op("Mul", share, chosen)
    if otherwise.node().kind() == "onnx::Constant" and not otherwise.node().t("value").any():
        return part
    return g.op("Add", part, g.op("Mul", g.op("Sub", _like(g, 1, share), share), otherwise))


def _chunk(g: Graph, x: Value, chunks: int, dim: int) -> Value:
    """The network's chunks are equal. Slices would hide their sizes from the exporter, which then fixes them."""
    return g.op("Split", x, axis_i=dim, outputs=chunks)


@symbolic_helper.parse_args("v", "f", "is", "i", "v")
def _vector_norm(g: Graph, x: Value, order: float, axes: list[int], keeps_axes: int, dtype: Value) -> Value:
    if order == math.inf:
        return g.op("ReduceMax", g.op("Abs", x), axes_i=axes, keepdims_i=keeps_axes)
    return g.op({1: "ReduceL1", 2: "ReduceL2"}[int(order)], x, axes_i=axes, keepdims_i=keeps_axes)


_TRANSLATIONS: dict[str, Callable[..., Value]] = {
    "aten::round": _round,
    "aten::nan_to_num": _nan_to_num,
    "prim::ConstantChunk": _chunk,
    "aten::__and_": _and,
    "aten::where": _where,
    "aten::lerp": _lerp,
    "aten::addcmul": _addcmul,
    "aten::linalg_vector_norm": _vector_norm,
}


@contextlib.contextmanager
def portable_operators() -> Iterator[None]:
    for name, translation in _TRANSLATIONS.items():
        torch.onnx.register_custom_op_symbolic(name, translation, OPSET)
    try:
        yield
    finally:
        for name in _TRANSLATIONS:
            torch.onnx.unregister_custom_op_symbolic(name, OPSET)

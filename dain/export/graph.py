"""The network as an ONNX graph."""

import copy
import io
import tempfile
import warnings

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from dain.errors import DainError
from dain.models import Network
from dain.models.network.layout import CELL, COARSEST_CELLS
from dain.models.network.motion.plain import FEWEST_LEVELS, pyramid_cells
from dain.pipeline.device.precision import pan

from . import LARGEST_SIDE, SMALLEST_SIDE
from .operators import OPSET, portable_operators

_LEAST_DECIBELS = 35  # A sound file has far more, even in float16.


class _SingleInput(nn.Module):
    """Takes both frames and a plane of t as seven channels."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, planes: Tensor) -> Tensor:
        return self.network(planes[:, :3], planes[:, 3:6], planes[:, 6:, :1, :1])


def onnx_model(network: Network, size: tuple[int, int] | None, half: bool, single_input: bool) -> onnx.ModelProto:
    """For frames of one (width, height), or of any."""
    levels = len(pyramid_cells(*(size or (LARGEST_SIDE, LARGEST_SIDE))))
    twin = copy.deepcopy(network).to(torch.float16 if half else torch.float32)
    if size is None:
        _skip_needless_levels(twin, levels)
    # A trace keeps only the number of levels from its example. So a thin strip will do, and is quick to compute.
    width = (CELL * COARSEST_CELLS << (levels - 2)) + CELL
    example = _inputs(pan([0, 0], width, SMALLEST_SIDE), single_input)
    model = _traced(_SingleInput(twin) if single_input else twin, example)
    _check(model, network, pan([0, 10], width + 20 if size else 150, 40), single_input)
    return model if size is None else _with_fixed_size(model, *size)


def _inputs(frames: list[Tensor], single_input: bool) -> dict[str, Tensor]:
    first, second = frames
    if single_input:
        return {"input": torch.cat([first, second, torch.full_like(first[:, :1], 0.5)], 1)}
    return {"frame0": first, "frame1": second, "t": torch.tensor([0.5])}


def _skip_needless_levels(network: Network, levels: int) -> None:
    """Every frame gets `levels` levels. Those that its own pyramid lacks must leave the motion at zero."""
    upcoming = list(range(levels))

    def silenced(block: nn.Module, inputs: object, correction: Tensor) -> Tensor:
        if upcoming.pop() < FEWEST_LEVELS:
            return correction
        longer_side = torch.maximum(*correction.shape[2:])
        return correction * (2 * longer_side - 1 > COARSEST_CELLS).to(correction.dtype)

    network.motion.update.register_forward_hook(silenced)


def _traced(module: nn.Module, inputs: dict[str, Tensor]) -> onnx.ModelProto:
    """By the exporter that is built on torch.jit.trace, which records arithmetic on sizes in a few seconds."""
    sides = {name: {2: "height", 3: "width"} for name in (*inputs, "frame") if name != "t"}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), portable_operators(), torch.no_grad():
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["frame"],
            dynamic_axes=sides,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for side, length in zip(model.graph.output[0].type.tensor_type.shape.dim, (1, 3), strict=False):
        side.dim_value = length
    return model


def _session(model: onnx.ModelProto, save_as: str = "") -> onnxruntime.InferenceSession:
    """Basic optimisations use only standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = save_as, 4
    options.intra_op_num_threads = 1  # The work is tiny, and idle threads spin.
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _check(model: onnx.ModelProto, network: Network, frames: list[Tensor], single_input: bool) -> None:
    """At another size than the example's, because an exporter that fixes a size by mistake does not say so."""
    failure = f"torch {torch.__version__} wrote a graph that does not agree with the model"
    inputs = {name: value.numpy() for name, value in _inputs(frames, single_input).items()}
    try:
        (found,) = _session(model).run(None, inputs)
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise DainError(f"{failure}: {error}") from error
    decibels = float(-10 * (torch.from_numpy(found) - network(*frames, 0.5)).square().mean().log10())
    if not decibels >= _LEAST_DECIBELS:
        raise DainError(f"{failure}: it has {decibels:.0f} dB, and needs {_LEAST_DECIBELS}")


def _with_fixed_size(model: onnx.ModelProto, width: int, height: int) -> onnx.ModelProto:
    """All the arithmetic on sizes then folds into constants."""
    for value in (*model.graph.input, *model.graph.output):
        for side, length in zip(value.type.tensor_type.shape.dim[2:], (height, width), strict=False):
            side.dim_value = length
    with tempfile.TemporaryDirectory() as folder:
        _session(model, save_as=f"{folder}/folded.onnx")
        folded = onnx.load(f"{folder}/folded.onnx")
    # ONNX Runtime lists every set of operators that it knows.
    del folded.opset_import[:]
    folded.opset_import.extend(model.opset_import)
    return folded

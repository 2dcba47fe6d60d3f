"""Writes a model as one ONNX file, for other runtimes. Only this package needs the extra `onnx`."""

import os
from pathlib import Path
from typing import Literal

from dain.errors import InputError
from dain.jobs.folder.ownership import Ownership
from dain.jobs.planning.destination import Destination, write_failures
from dain.loading import load_model
from dain.media.containers import Container
from dain.models import Network
from dain_ops.runtime.files import atomic_write

SMALLEST_SIDE, LARGEST_SIDE = 16, 8192
_ONNX = Container("ONNX", "onnx", encoders=(), lossless_encoders=())


def export_onnx(
    output: str | os.PathLike[str],
    *,
    model: str = "fast",
    weights: str | os.PathLike[str] | None = None,
    size: tuple[int, int] | None = None,
    precision: Literal["float32", "float16"] = "float32",
    single_input: bool = False,
    overwrite: bool = False,
) -> None:
    """Writes `model(frame0, frame1, t)` for frames of one (width, height), or of any size.

    `precision` is that of the convolutions. With `single_input`, the frames and a plane of t come as seven channels.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"the output's name must end in .onnx, but is {path}")
    if size is not None and not (len(size) == 2 and all(SMALLEST_SIDE <= side <= LARGEST_SIDE for side in size)):
        limits = f"from {SMALLEST_SIDE} to {LARGEST_SIDE}"
        raise InputError(f"--size takes a width and a height {limits}, not {'x'.join(map(str, size))}")
    if precision not in ("float32", "float16"):
        raise InputError(f"--precision must be float32 or float16, not {precision!r}")
    ownership = Ownership(Destination(_ONNX, path), [] if weights is None else [Path(weights)], overwrite)
    with write_failures(path):
        ownership.check_place()
        ownership.files_to_replace()
    network = load_model(model, "cpu", weights)
    if type(network) is not Network:
        raise InputError(f"model {model} cannot be exported; choose fast or fine")

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from .graph import onnx_model
    except ModuleNotFoundError as error:
        raise InputError(f"exporting needs {error.name}: install dain[onnx]") from error
    content = onnx_model(network, size, precision == "float16", single_input).SerializeToString()
    with write_failures(path), atomic_write(path) as file:
        file.write(content)

"""A library of kernels: which back end serves a device, and one way to launch on either."""

import contextlib
import functools
import os
import struct
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any, Literal, NamedTuple

import torch

from . import gpu, trials
from .cpu import CpuLibrary
from .errors import KernelError, ReferenceBackendWarning
from .recording import RECORDING
from .rtc.builds import Build
from .sources import Source

Argument = torch.Tensor | int | float | None
Defines = Mapping[str, int | str]

CUDA_TYPE_NAMES = {
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.float32: "float",
    torch.float64: "double",
}
_CPU_SUFFIXES = {torch.float32: "float32", torch.float64: "float64"}
_MAX_GRID_ROWS = 65535
_EXTENT = struct.Struct("3q")

# Several libraries fail for the same cause, and one warning tells the user all there is to know.
_warned_device_types: set[str] = set()


@dataclass(frozen=True)
class BackendStatus:
    backend: Literal["cuda", "hip", "cpu", "reference"]
    reason: str


_CHOSEN_BACKEND: ContextVar[str | None] = ContextVar("backend", default=None)


@contextlib.contextmanager
def using_backend(name: str) -> Iterator[None]:
    """Stands in for DAIN_OPS_BACKEND, in this thread alone."""
    token = _CHOSEN_BACKEND.set(name)
    try:
        yield
    finally:
        _CHOSEN_BACKEND.reset(token)


def requested_backend() -> str:
    requested = _CHOSEN_BACKEND.get() or os.environ.get("DAIN_OPS_BACKEND") or "auto"
    if requested not in ("auto", "native", "reference"):
        raise KernelError(f"DAIN_OPS_BACKEND must be auto, native or reference, not {requested!r}")
    return requested


def _index(device: torch.device) -> int:
    return torch.cuda.current_device() if device.index is None else device.index


class KernelLibrary:
    """The kernels under one package folder. Its .cpp files form the CPU library. A GPU compiles any file on demand.

    On AMD's cards they are used only once they have passed `trial`, which names a module (see trials.py).
    """

    def __init__(self, root: Path, trial: str | None = None) -> None:
        self.root, self._trial = root, trial
        self._cpu: CpuLibrary | None = None
        self._statuses: dict[torch.device, BackendStatus] = {}
        self._lock = threading.Lock()

    def cpu(self) -> CpuLibrary:
        with self._lock:
            if self._cpu is None:
                self._cpu = CpuLibrary(self.root)
            return self._cpu

    def status(self, device: torch.device) -> BackendStatus:
        """Which back end runs on this device, and why. The first call for the CPU may compile."""
        if requested_backend() == "reference":
            return BackendStatus("reference", "DAIN_OPS_BACKEND=reference asks for it")
        status = self._statuses.get(device)
        if status is None:
            status = self._statuses[device] = self._probe(device)
        return status

    def _probe(self, device: torch.device) -> BackendStatus:
        try:
            if device.type == "cpu":
                return BackendStatus("cpu", f"loaded from {self.cpu().path}")
            if gpu.is_nvidia(device):
                return BackendStatus("cuda", gpu.describe(_index(device)))
            if gpu.is_amd(device):
                return self._probe_amd(torch.device("cuda", _index(device)))
        except KernelError as error:
            return BackendStatus("reference", str(error))
        return BackendStatus("reference", "native kernels exist only for CPUs, and for NVIDIA's and AMD's GPUs")

    def _probe_amd(self, device: torch.device) -> BackendStatus:
        if self._trial is None:
            raise KernelError("some kernels have no check for AMD's cards, so they are not used there")
        description = gpu.describe(device.index)
        if fault := trials.outcome_of(self._trial, device, "native").fault:
            raise KernelError(f"the kernels failed their check against the CPU ({fault}); `dain doctor` tries again")
        return BackendStatus("hip", description)

    def is_native(self, device: torch.device) -> bool:
        """Whether to launch kernels. If the reference must stand in unasked for some that exist, this warns once."""
        status = self.status(device)
        if status.backend != "reference":
            return True
        if requested_backend() == "native":
            raise KernelError(f"DAIN_OPS_BACKEND=native, but there are no kernels for {device}: {status.reason}")
        if requested_backend() == "auto" and device.type in {"cpu", "cuda"} - _warned_device_types:
            _warned_device_types.add(device.type)
            message = f"using the slower PyTorch reference on {device.type}: {status.reason}"
            warnings.warn(message, ReferenceBackendWarning, stacklevel=2)
        return False

    def source(self, name: str, ending: str = "") -> Source:
        """The file at this path from the root, such as "warp/warp.cpp"."""
        return Source(self.root, name, ending)

    def kernel(self, source: str, name: str) -> "Kernel":
        """The kernel `name`. `source` is the file that is compiled for it on a GPU."""
        return Kernel(self, self.source(source), name)


@functools.cache
def _layout(*kinds: type) -> tuple[Callable[..., bytes], list[int]]:
    """A function that packs arguments of these types, and the positions of the tensors.

    None packs as a null pointer.
    """
    codes = ["?7x" if kind is NoneType else "d" if issubclass(kind, float) else "q" for kind in kinds]
    tensor_places = [place for place, kind in enumerate(kinds) if issubclass(kind, torch.Tensor)]
    return struct.Struct("".join(codes)).pack, tensor_places


class Launch(NamedTuple):
    """A recorded launch. It called `start` with the packed `arguments`, followed by `rest`."""

    start: Callable[..., None]
    arguments: Sequence[Argument]
    rest: tuple[object, ...]


def packer(arguments: Sequence[Argument]) -> Callable[..., bytes]:
    """A function that packs arguments of these types into a struct. It takes an address in place of each tensor."""
    return _layout(*map(type, arguments))[0]


def _launch(start: Callable[..., None], arguments: Sequence[Argument], *rest: object) -> None:
    pack, tensor_places = _layout(*map(type, arguments))
    values: list[Any] = [*arguments]
    for place in tensor_places:
        values[place] = values[place].data_ptr()
    start(pack(*values), *rest)
    if (events := RECORDING.get()) is not None:
        events.append(Launch(start, arguments, rest))


@functools.lru_cache(maxsize=1024)
def _grid_for(width: int, height: int, depth: int) -> tuple[tuple[int, int, int], tuple[int, int, int], bytes]:
    """The grid and the block that cover an extent, and its struct."""
    block_rows = 8 if height >= 8 else 1
    block_columns = 256 // block_rows  # blocks_for in kernel_cuda.h knows both widths.
    rows = -(-height // block_rows)
    grid = (-(-width // block_columns) * depth, min(rows, _MAX_GRID_ROWS), -(-rows // _MAX_GRID_ROWS))
    return grid, (block_columns, block_rows, 1), _EXTENT.pack(width, height, depth)


class Kernel:
    """Launches a kernel struct (see kernel.h). The caller answers for each tensor's layout, type and size."""

    def __init__(self, library: KernelLibrary, source: Source, name: str) -> None:
        self._library = library
        self.source = source
        self.name = name
        self._gpu_functions: dict[tuple[object, ...], gpu.Function] = {}

    def __call__(
        self,
        like: torch.Tensor,
        extent: tuple[int, int, int],
        *arguments: Argument,
        defines: Defines | None = None,
        whole_planes: bool = False,
    ) -> None:
        """Runs a GRID_KERNEL over an (x, y, z) extent, on the device and for the scalar type of `like`.

        `defines` are compile-time constants on CUDA. `whole_planes` gives each z to one CPU thread.
        """
        if 0 in extent:
            return
        if not like.is_cuda:
            symbol = f"{self.name}_{_CPU_SUFFIXES[like.dtype]}"
            _launch(functools.partial(self._library.cpu().launch, symbol), arguments, extent, whole_planes)
            return
        grid, block, packed_extent = _grid_for(*extent)
        _launch(functools.partial(self._gpu_function(like, defines).launch, grid, block, 0), arguments, packed_extent)

    def launch_blocks(
        self,
        like: torch.Tensor,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        *arguments: Argument,
        defines: Defines | None = None,
        shared_bytes: int = 0,
    ) -> None:
        """Runs a CUDA-only `extern "C" __global__` function, whose one parameter is the struct of arguments."""
        if all(grid):
            _launch(functools.partial(self._gpu_function(like, defines).launch, grid, block, shared_bytes), arguments)

    def compile_ahead(self, device: torch.device, dtype: torch.dtype, defines: Defines | None = None) -> None:
        """Starts to compile it for a GPU, in another thread. Its first launch waits for that."""
        gpu.compile_ahead(self._build(_index(device), dtype, defines))

    def _build(self, device_index: int, dtype: torch.dtype, defines: Defines | None) -> Build:
        return Build.of(self.source, gpu.architecture(device_index), CUDA_TYPE_NAMES[dtype], defines or {})

    def _gpu_function(self, like: torch.Tensor, defines: Defines | None) -> gpu.Function:
        key = (like.get_device(), like.dtype, *(defines.items() if defines else ()))
        function = self._gpu_functions.get(key)
        if function is None:
            build = self._build(like.get_device(), like.dtype, defines)
            function = self._gpu_functions[key] = gpu.load(build, self.name, like.get_device())
        return function

"""Reads a state dict in the format from before torch 1.6, which the paper's best.pth has.

torch 2.16 opens such a file only if it may run the code in it. The file is five pickles: a magic number, a
version, facts about the writer, the state dict, and the keys of its storages. Each storage follows, after its length.
"""

import collections
import io
import pickle
import pickletools
from typing import Any, BinaryIO, NamedTuple

import torch
from torch import Tensor

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _View(NamedTuple):
    """A tensor whose storage is yet to be read."""

    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _DataUnpickler(pickle.Unpickler):
    """Of all that a pickle can name, it hands out only a dict, types of numbers, and makers of `_View`s."""

    def __init__(self, file: BinaryIO) -> None:
        start = file.tell()
        collections.deque(pickletools.genops(file), maxlen=0)
        length = file.tell() - start
        file.seek(start)
        # This renumbers the pickle's memo, where one false number would take gigabytes.
        super().__init__(io.BytesIO(pickletools.optimize(file.read(length))), encoding="utf-8")
        self.types: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _View(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch" | "torch.cuda", _ if name in _TYPES:
                return _TYPES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is not data")

    def persistent_load(self, storage: Any) -> str:
        _, dtype, key, _device, _length, part_of_another = storage
        if part_of_another:
            raise pickle.UnpicklingError("a storage lies inside another")
        self.types[key] = dtype
        return key


def read_old_torch_file(content: bytes) -> object:
    """Tensors are on the CPU. A damaged file can raise anything."""
    file = io.BytesIO(content)  # Unlike a real file, it sets no memory aside for a false length.
    magic_number, _version, _writer = (_DataUnpickler(file).load() for _ in range(3))
    if magic_number != _MAGIC_NUMBER:
        raise pickle.UnpicklingError("torch did not write this")
    unpickler = _DataUnpickler(file)
    state = unpickler.load()
    storages = {key: _read_storage(file, unpickler.types[key]) for key in _DataUnpickler(file).load()}

    def filled(value: object) -> object:
        if not isinstance(value, _View):
            return value
        return storages[value.key].as_strided(value.shape, value.strides, value.offset)

    return {key: filled(value) for key, value in state.items()} if isinstance(state, dict) else filled(state)


def _read_storage(file: BinaryIO, dtype: torch.dtype) -> Tensor:
    size = int.from_bytes(file.read(8), "little") * dtype.itemsize
    data = bytearray(file.read(size))
    if len(data) < size:
        raise EOFError("the file ends inside a tensor")
    return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)

"""Versioned safetensors files, which hold weights and training checkpoints as data only."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from dain.errors import DainError, InputError
from dain.migrations import FileFormat, Record
from dain_ops.runtime.files import atomic_write

_METADATA_KEY = "dain"


def write_tensors(path: Path, file_format: FileFormat, tensors: Mapping[str, Tensor], record: Record) -> None:
    """Replaces `path` in one step, so a crash leaves either the old file or the new one."""
    metadata = {_METADATA_KEY: json.dumps({"kind": file_format.kind, "version": file_format.version, **record})}
    content = safetensors.torch.save(
        {key: value.detach().cpu().contiguous() for key, value in tensors.items()}, metadata
    )
    try:
        with atomic_write(path) as file:
            file.write(content)
    except OSError as error:
        raise DainError(f"cannot write {path}: {error.strerror}") from error


def read_tensors(path: Path, file_format: FileFormat) -> tuple[dict[str, Tensor], Record]:
    """The tensors and the record that write_tensors stored, in today's form whichever release wrote them."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    check_size(path, path.stat().st_size, file_format)
    try:
        with safetensors.safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
            _check_format(path, record, file_format)
            names = file.keys()
            # Copied, because the tensors would otherwise stay mapped to a file that training replaces.
            return {name: file.get_tensor(name).clone() for name in names}, file_format.migrate(record)
    except InputError:
        raise
    except (
        safetensors.SafetensorError,
        OSError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise InputError(f"{path} is damaged, or is not a dain {file_format.kind} file ({error})") from error


def check_size(path: Path, size: int, file_format: FileFormat) -> None:
    if size > file_format.max_gigabytes * 1e9:
        limit = f"a {file_format.kind} file may hold at most {file_format.max_gigabytes} GB"
        raise InputError(f"{path} holds {size / 1e9:.2f} GB, and {limit}")


def _check_format(path: Path, record: Any, file_format: FileFormat) -> None:
    found = record.get("kind") if isinstance(record, dict) else None
    if found != file_format.kind:
        raise InputError(f"{path} is {f'a {found} file, ' if found else ''}not a dain {file_format.kind} file")
    if record.get("version") not in range(1, file_format.version + 1):
        raise InputError(f"{path} has format version {record.get('version')}; upgrade dain to read it")

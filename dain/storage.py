"""Versioned safetensors files, which hold weights and training checkpoints as data only."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from dain.errors import DainError, InputError

_METADATA_KEY = "dain"


def write_tensors(path: Path, kind: str, version: int, tensors: Mapping[str, Tensor], record: dict[str, Any]) -> None:
    """Replaces `path` in one step, so a crash leaves either the old file or the new one."""
    metadata = {_METADATA_KEY: json.dumps({"kind": kind, "version": version, **record})}
    content = safetensors.torch.save(
        {key: value.detach().cpu().contiguous() for key, value in tensors.items()}, metadata
    )
    scratch = path.with_name(f".{path.name}.partial")
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise DainError(f"cannot write {path}: {error.strerror}") from error
    finally:
        scratch.unlink(missing_ok=True)


def read_tensors(path: Path, kind: str, newest_version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the record that write_tensors stored."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
            names = file.keys()
            # Copied, because the tensors would otherwise stay mapped to a file that training replaces.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a dain {kind} file ({error})") from error
    found = record.get("kind") if isinstance(record, dict) else None
    if found != kind:
        raise InputError(f"{path} is {f'a {found} file, ' if found else ''}not a dain {kind} file")
    if record.get("version") not in range(1, newest_version + 1):
        raise InputError(f"{path} has format version {record.get('version')}; upgrade dain to read it")
    return tensors, record

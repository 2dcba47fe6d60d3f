"""What a run was asked to do, in a form that can be stored and compared with a later run's."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np

from dain.mask import Mask
from dain.media.signature import HASH_DIGITS, Signature
from dain.options import Options, Settings, Size

# These decide how a job runs, and not what it makes. Every other option is stored, so a new one needs no entry.
_NOT_STORED = {"overwrite", "segment_seconds", "hardware_codecs", "precision", "allow_damage", "pipe_format"}
_SAMPLED_BYTES = 2**16


def stored_options(settings: Settings) -> dict[str, str]:
    """The options that are not at their defaults, under their public names."""
    names, defaults = sorted(Options.__annotations__.keys() - _NOT_STORED), Settings()
    return {name: _text(value) for name in names if (value := getattr(settings, name)) != getattr(defaults, name)}


def _text(value: object) -> str:
    match value:
        case Mask(white=white):
            height, width = white.shape
            return f"{width}x{height} {hashlib.sha256(np.packbits(white).tobytes()).hexdigest()[:16]}"
        case Size():
            return str(value)
        case dict():
            return _text(tuple(sorted(value.items())))
        case tuple():
            return ",".join(f"{key}={item}" for key, item in value)
    return str(value)


def json_hash(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def input_hash(path: Path) -> str:
    """A hash of a file's size, start and end. It survives a copy, and saves a batch from reading whole inputs."""
    with path.open("rb") as file:
        head, size = file.read(_SAMPLED_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _SAMPLED_BYTES))
        return hashlib.sha256(b"%d " % size + head + file.read()).hexdigest()[:HASH_DIGITS]


def sign(path: Path, settings: Settings, model: str) -> Signature:
    """The signature of the output that these settings and this model make of `path`."""
    return Signature(path.suffix.lower(), input_hash(path), json_hash(stored_options(settings), model)[:HASH_DIGITS])

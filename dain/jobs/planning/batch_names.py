"""Which files of a batch are inputs, and what each one's output is called. A second run finds the same answers."""

import collections
import contextlib
import functools
import os
import re
from pathlib import Path

from dain.errors import InputError
from dain.media.read.signed import read_signature
from dain.options import Settings

from .destination import default_name
from .signing import input_hash

_LABELS = re.compile(r"(\.(ramp|slow[0-9.]+|[0-9.]+(x|fps)))+")
_SUFFIXES_WITHOUT_TAGS = (".gif", ".webp", ".png", ".apng", ".y4m")


class BatchNames:
    """`named` are the files that the user listed, as against those found in a folder or by a pattern."""

    def __init__(self, files: list[Path], named: set[Path], folder: Path | None, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        self._signature = functools.cache(read_signature)
        files = list({path.absolute(): path for path in files}.values())
        self._files_of_stem = collections.defaultdict(list)
        for path in files:
            for stem in (path.stem, path.name):
                self._files_of_stem[_real(path.parent), stem].append(path)
        # Earlier outputs, each with how it was recognised.
        self.passed_over = {path: why for path in files if (why := self._why_it_is_an_output(path, path in named))}
        self.outputs = self._name_outputs([path for path in files if path not in self.passed_over])
        self._inputs = set(map(_real, self.outputs))
        # Only what dain itself wrote, and the user did not list, may be written again.
        replaceable = {path for path in self.passed_over if path not in named and self._signature(path)}
        self.protected = [path for path in files if path not in replaceable]
        # A file needs no row of its own if it is the output in another's.
        written = set(map(_real, self.outputs.values()))
        self.rows = [path for path in files if path not in replaceable or _real(path) not in written]

    def is_input(self, output: Path) -> bool:
        return _real(output) in self._inputs

    def as_mp4(self, path: Path) -> Path:
        """The output of an input whose rate is too high for the usual one. Its name is no other input's output."""
        plain, long = (name.with_suffix(".mp4") for name in (self.outputs[path], self._output(path, keep_suffix=True)))
        others = (output for other, output in self.outputs.items() if other != path)
        return long if any(_real(output.with_suffix(".mp4")) == _real(plain) for output in others) else plain

    def _why_it_is_an_output(self, path: Path, is_named: bool) -> str | None:
        """The reason to take this file for an earlier output, or None.

        It can be one only if its name extends that of another file in the batch, as clip.2x.mp4 extends clip.mp4.
        """
        for dot in reversed([dot.start() for dot in re.finditer(r"\.", path.stem)]):
            has_default_name = _LABELS.fullmatch(path.stem[dot:])
            for source in self._files_of_stem.get((_real(path.parent), path.stem[:dot]), ()):
                if signature := self._signature(path):
                    if signature.input_hash and signature.input_hash == _hash_if_readable(source):
                        return f"dain made it from {source.name}"
                    if has_default_name or not signature.input_hash:
                        return f"dain made it, and it is named after {source.name}"
                elif has_default_name and not is_named and self._may_be_unsigned_output(path, source):
                    return f"it is named like an output of {source.name}; list it by name to interpolate it"
        return None

    def _may_be_unsigned_output(self, path: Path, source: Path) -> bool:
        own_names = (_real(self._output(source, keep_suffix)) for keep_suffix in (False, True))
        return path.suffix.lower() in _SUFFIXES_WITHOUT_TAGS or _real(path) in own_names

    def _output(self, path: Path, keep_suffix: bool = False) -> Path:
        return (self._folder or path.parent) / default_name(path, self._settings, keep_suffix)

    def _name_outputs(self, inputs: list[Path]) -> dict[Path, Path]:
        rivals = collections.defaultdict(list)
        for path in inputs:
            rivals[_real(self._output(path))].append(path)
        outputs, owners = {}, dict[str, Path]()
        for path in inputs:
            is_plain = self._has_plain_name(path, rivals[_real(self._output(path))])
            outputs[path] = output = self._output(path, keep_suffix=not is_plain)
            if (other := owners.setdefault(_real(output), path)) != path:
                raise InputError(f"{other} and {path} would both become {output}; run them into separate folders")
        return outputs

    def _has_plain_name(self, path: Path, rivals: list[Path]) -> bool:
        """Whether this input's output gets the plain default name.

        a.avi and a.ts would both become a.2x.mkv. One whose output already has that name keeps it. The others get their
        suffix in the name.
        """
        plain = self._output(path)
        unnamed = [rival for rival in rivals if not self._output(rival, keep_suffix=True).exists()]
        if path not in unnamed:
            return False
        if not plain.is_file():
            return len(rivals) == 1
        if (signature := self._signature(plain)) and signature.suffix:
            return signature.suffix == path.suffix.lower()
        return path == min(unnamed, key=lambda rival: rival.stat().st_ctime_ns if rival.exists() else 0)


def _hash_if_readable(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        return input_hash(path) if path.is_file() else None
    return None


def _real(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path))

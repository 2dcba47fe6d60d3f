"""Which files of a batch are inputs, and what each one's output is called. A second run finds the same answers."""

import collections
import functools
import logging
import os
import re
from pathlib import Path

from dain.errors import InputError
from dain.media.read.signed import signed_suffix
from dain.options import Settings

from .destination import default_name

_LABELS = re.compile(r"(\.(ramp|slow[0-9.]+|[0-9.]+(x|fps)))+")


class BatchNames:
    """`named` are the files that the user listed, as against those found in a folder or by a pattern."""

    def __init__(self, files: list[Path], named: set[Path], folder: Path | None, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        self._signed_suffix = functools.cache(lambda path: signed_suffix(path) if path.is_file() else None)
        files = list({path.absolute(): path for path in files}.values())
        self._stems = {(_real(path.parent), stem) for path in files for stem in (path.stem, path.name)}
        self.earlier_outputs = {path for path in files if self._is_earlier_output(path, path in named)}
        # Only what dain itself wrote, and the user did not list, may be written again.
        unlisted = self.earlier_outputs - named
        self.protected = [path for path in files if path not in unlisted or self._signed_suffix(path) is None]
        self.rows = [path for path in files if path not in unlisted]
        if unsigned := sorted(unlisted.intersection(self.protected)):
            logging.getLogger("dain").warning("passed over %s, which is named like an output", unsigned[0])
        self.outputs = self._name_outputs([path for path in files if path not in self.earlier_outputs])
        self._inputs = set(map(_real, self.outputs))

    def is_input(self, output: Path) -> bool:
        return _real(output) in self._inputs

    def _is_earlier_output(self, path: Path, is_named: bool) -> bool:
        dots = [dot.start() for dot in re.finditer(r"\.", path.stem)]
        labels = [path.stem[dot:] for dot in dots if (_real(path.parent), path.stem[:dot]) in self._stems]
        if labels and self._signed_suffix(path) is not None:
            return True
        # GIF and y4m have no place for a signature, and release 0.1 wrote none.
        return not is_named and any(map(_LABELS.fullmatch, labels))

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
        """a.avi and a.ts would both become a.2x.mkv. Whichever has that name keeps it; the rest keep their suffix."""
        plain = self._output(path)
        unnamed = [rival for rival in rivals if not self._output(rival, keep_suffix=True).exists()]
        if path not in unnamed:
            return False
        if not plain.is_file():
            return len(rivals) == 1
        if suffix := self._signed_suffix(plain):
            return suffix == path.suffix.lower()
        return path == min(unnamed, key=lambda rival: rival.stat().st_ctime_ns if rival.exists() else 0)


def _real(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path))

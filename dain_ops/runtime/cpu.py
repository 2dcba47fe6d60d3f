"""Finds or builds a folder's CPU kernels, and calls them through ctypes."""

import ctypes
import functools
import os
import platform
import shlex
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import torch

from .cache import cache_folder, publish
from .errors import KernelError
from .sources import COMMON_HEADERS, CPU_FLAGS, layout_flags, library_stem

_LAUNCH = struct.Struct("PPq3qq")  # CpuLaunch in kernel_cpu.h


@functools.cache
def _parallel_for_address() -> int:
    """torch's own C entry to its thread pool, which follows torch.set_num_threads."""
    for path in sorted((Path(torch.__file__).parent / "lib").glob("*torch_cpu.*")):
        if path.suffix in (".so", ".dylib", ".dll"):
            function = getattr(ctypes.CDLL(str(path)), "torch_parallel_for", None)
            if function is not None:
                return ctypes.cast(function, ctypes.c_void_p).value or 0
    raise KernelError(f"torch {torch.__version__} has no torch_parallel_for; install torch 2.11 or newer")


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CXX names {chosen[0]}, which was not found" if chosen else "no C++ compiler was found"
    raise KernelError(f"{missing}; install g++ or clang++, or set CXX")


def _ninja() -> str:
    try:
        import ninja

        found = shutil.which("ninja", path=ninja.BIN_DIR) or shutil.which("ninja")
    except ImportError:
        found = shutil.which("ninja")
    if found is None:
        raise KernelError("ninja was not found; run `pip install ninja`")
    return found


def _ninja_rules(csrc: Path) -> str:
    def command(*words: object) -> str:
        return shlex.join(map(str, words)).replace("$", "$$")

    compiler = _compiler()
    flags = [*CPU_FLAGS, *layout_flags(csrc), "-fPIC", f"-I{COMMON_HEADERS}"]
    objects = {f"{source.stem}.o": source for source in sorted(csrc.glob("*.cpp"))}
    lines = ["rule run", "  command = $line"]
    for name, source in objects.items():
        line = command(*compiler, *flags, "-c", source, "-o", name)
        lines += [f"build {name}: run", f"  line = {line}"]
    link = command(*compiler, "-shared", *objects, "-o", "kernels.so")
    return "\n".join([*lines, f"build kernels.so: run {' '.join(objects)}", f"  line = {link}", ""])


def _build(csrc: Path, target: Path) -> None:
    rules = _ninja_rules(csrc)
    with tempfile.TemporaryDirectory(prefix="dain_ops-") as folder:
        Path(folder, "build.ninja").write_text(rules, encoding="utf-8")
        build = subprocess.run([_ninja(), "--quiet"], cwd=folder, capture_output=True, text=True, errors="replace")
        if build.returncode:
            log = target.with_suffix(".log")
            log.write_text(build.stdout + build.stderr, encoding="utf-8")
            raise KernelError(f"the C++ compiler failed (see {log}); set CXX to a working g++ or clang++")
        publish(Path(folder, "kernels.so").read_bytes(), target)


class CpuLibrary:
    """The library that setup.py built, or else one built now and cached."""

    def __init__(self, csrc: Path) -> None:
        self._parallel_for = _parallel_for_address()
        stem = library_stem(csrc)
        installed = next(csrc.parent.glob(f"{stem}.*"), None)
        self.path = installed or cache_folder() / f"{stem}-{platform.system()}-{platform.machine()}.so"
        try:
            if not self.path.exists():
                _build(csrc, self.path)
            self._library = ctypes.CDLL(str(self.path))
        except OSError as error:
            raise KernelError(f"cannot build or load {self.path} ({error}); delete it or reinstall dain") from error

    def launch(self, symbol: str, arguments: bytes, extent: tuple[int, int, int], whole_planes: bool) -> None:
        buffer = ctypes.create_string_buffer(arguments, len(arguments))
        launch = _LAUNCH.pack(self._parallel_for, ctypes.addressof(buffer), len(arguments), *extent, whole_planes)
        status = getattr(self._library, symbol)(launch)
        if status:
            cause = "its arguments do not match its struct" if status == -1 else "torch's thread pool failed"
            raise KernelError(f"CPU kernel {symbol}: {cause}")

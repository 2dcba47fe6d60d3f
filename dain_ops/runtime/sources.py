"""A kernel library's source files, its flags, and the names of its builds. It imports no torch, for setup.py.

A library is every source file under one package folder, its root. Sources are named by their paths from the root,
in #include lines too. The headers in runtime/include are open to every library, by their bare names.
"""

import functools
import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from .platforms import Platform

COMMON_HEADERS = Path(__file__).resolve().parent / "include"
SOURCE_SUFFIXES = (".h", ".cpp", ".cu")
LIBRARY_PREFIX = "_cpu_kernels_"
_CPU_FLAGS = (
    *("-std=c++17", "-O3", "-g0", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-fsigned-char"),
    *("-fvisibility=hidden", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
)


class Source(NamedTuple):
    """A file that is compiled for a GPU, and any code that follows it."""

    root: Path
    name: str
    ending: str = ""


def constants_in(module: Path) -> dict[str, Any]:
    """Runs a Python file without importing its package. Unlike runpy, it is safe in threads."""
    constants: dict[str, Any] = {}
    exec(module.read_bytes(), constants)
    return constants


@functools.cache
def layout_flags(root: Path) -> tuple[str, ...]:
    """Compiler flags that define each upper-case number of the layout.py in the root, if there is one."""
    layout = root / "layout.py"
    constants = constants_in(layout) if layout.is_file() else {}
    suffixes = {int: "", float: "f"}
    return tuple(f"-D{name}={value!r}{suffixes[type(value)]}" for name, value in constants.items() if name.isupper())


def cpu_flags(root: Path) -> tuple[str, ...]:
    return (*_CPU_FLAGS, *layout_flags(root), *os.environ.get("DAIN_OPS_FLAGS", "").split())


@functools.cache
def source_files(root: Path) -> dict[str, bytes]:
    """The content of each file that the library's kernels can include, by name."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for folder in (COMMON_HEADERS, root)
        for path in sorted(folder.rglob("*"))
        if path.suffix in SOURCE_SUFFIXES
    }


@functools.cache
def source_digest(root: Path) -> str:
    """A hash of a library's sources, of its layout, and of the headers that all kernels share."""
    return _digest(layout_flags(root), sorted(source_files(root).items()))


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def vector_levels(root: Path, target: Platform) -> list[str]:
    """The levels to build. AVX-512 pays only in code that is written for it."""
    if target.machine != "x86_64":
        return ["baseline"]
    has_avx512 = any(b"__AVX512F__" in content for content in source_files(root).values())
    return ["baseline", "avx2", *(["avx512"] if has_avx512 else [])]


def library_name(root: Path, level: str, target: Platform) -> str:
    """The built library's file name. It holds a hash, so a build from other sources or flags is never loaded."""
    digest = _digest(source_digest(root), cpu_flags(root))
    return f"{LIBRARY_PREFIX}{digest}-{target.machine}-{level}{target.library_suffix}"

"""A folder of kernels: its files, its flags, and the names of its builds. It imports no torch, for setup.py."""

import functools
import hashlib
import os
import runpy
from pathlib import Path

from .platforms import Platform

COMMON_HEADERS = Path(__file__).resolve().parent.parent / "csrc"
LIBRARY_PREFIX = "_cpu_kernels_"
_CPU_FLAGS = (
    *("-std=c++17", "-O3", "-g0", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-fsigned-char"),
    *("-fvisibility=hidden", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
)


@functools.cache
def layout_flags(csrc: Path) -> tuple[str, ...]:
    """Compiler flags that define each upper-case number of the layout.py beside a folder of kernels, if it has one."""
    layout = csrc.with_name("layout.py")
    constants = runpy.run_path(str(layout)) if layout.is_file() else {}
    suffixes = {int: "", float: "f"}
    return tuple(f"-D{name}={value!r}{suffixes[type(value)]}" for name, value in constants.items() if name.isupper())


def cpu_flags(csrc: Path) -> tuple[str, ...]:
    return (*_CPU_FLAGS, *layout_flags(csrc), *os.environ.get("DAIN_OPS_FLAGS", "").split())


@functools.cache
def source_files(csrc: Path) -> dict[str, bytes]:
    """The content of each file that the folder's kernels can include, by name."""
    paths = [*sorted(COMMON_HEADERS.glob("kernel*.h")), *sorted(csrc.iterdir())]
    return {path.name: path.read_bytes() for path in paths if path.suffix in (".h", ".cpp", ".cu")}


@functools.cache
def source_digest(csrc: Path) -> str:
    """A hash of a folder of kernels, of its layout, and of the headers that all kernels share."""
    return _digest(layout_flags(csrc), sorted(source_files(csrc).items()))


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def vector_levels(csrc: Path, target: Platform) -> list[str]:
    """The levels to build. AVX-512 pays only in code that is written for it."""
    if target.machine != "x86_64":
        return ["baseline"]
    has_avx512 = any(b"__AVX512F__" in content for content in source_files(csrc).values())
    return ["baseline", "avx2", *(["avx512"] if has_avx512 else [])]


def library_name(csrc: Path, level: str, target: Platform) -> str:
    """It holds a hash, so a library built from older sources or with other flags is never loaded."""
    digest = _digest(source_digest(csrc), cpu_flags(csrc))
    return f"{LIBRARY_PREFIX}{digest}-{target.machine}-{level}{target.library_suffix}"

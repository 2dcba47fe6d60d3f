"""Names a build after its sources. setup.py runs this file too, so it imports only the standard library."""

import functools
import hashlib
import runpy
from pathlib import Path

COMMON_HEADERS = Path(__file__).resolve().parent.parent / "csrc"
CPU_FLAGS = ("-std=c++17", "-O3", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-fvisibility=hidden")


@functools.cache
def layout_flags(csrc: Path) -> tuple[str, ...]:
    """Compiler flags that define each upper-case number of the layout.py beside a folder of kernels, if it has one."""
    layout = csrc.with_name("layout.py")
    constants = runpy.run_path(str(layout)) if layout.is_file() else {}
    suffixes = {int: "", float: "f"}
    return tuple(f"-D{name}={value!r}{suffixes[type(value)]}" for name, value in constants.items() if name.isupper())


@functools.cache
def source_digest(csrc: Path) -> str:
    """A hash of a folder of kernels, of its layout, and of the headers that all kernels share."""
    digest = hashlib.sha256(" ".join([*CPU_FLAGS, *layout_flags(csrc)]).encode())
    for path in [*sorted(csrc.iterdir()), *sorted(COMMON_HEADERS.glob("kernel*.h"))]:
        if path.suffix in (".h", ".cpp", ".cu"):
            digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]


def library_stem(csrc: Path) -> str:
    """The CPU library's name. It holds the hash, so a library built from older sources is never loaded."""
    return f"_cpu_kernels_{source_digest(csrc)}"

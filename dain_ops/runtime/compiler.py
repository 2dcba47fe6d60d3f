"""Compiles a library's CPU kernels, for this machine or for another. setup.py uses it too, so it imports no torch."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .errors import KernelError
from .platforms import FLAGS_OF_LEVEL, Platform, this_platform
from .sources import COMMON_HEADERS, cpu_flags, source_files

ZIG_REQUIREMENT = "ziglang>=0.17,<0.18"
CURE = "install g++ or clang++, run `pip install ziglang`, or set CXX"


class BuildError(KernelError):
    """The compiler ran and failed. The message is all that it printed."""


class Compiler(NamedTuple):
    compile: list[str]
    link: list[str]


def split_command(text: str, system: str) -> list[str]:
    """The words of a command in an environment variable. A program's path may hold spaces without being quoted."""
    if shutil.which(text):
        return [text]
    return shlex.split(text.replace("\\", "\\\\") if system == "windows" else text)


def _system_compiler() -> str | None:
    return next(filter(None, map(shutil.which, ("c++", "g++", "clang++"))), None)


def wants_zig(target: Platform) -> bool:
    """Whether to build with the Clang in the ziglang package, which brings the headers of every platform.

    Only on Linux does a `c++` on the PATH mean a usable compiler. That of macOS may be a stub that asks for Xcode.
    """
    return not os.environ.get("CXX", "").strip() and not (target.system == "linux" and _system_compiler())


def zig_compiler(target: Platform) -> Compiler | None:
    package = importlib.util.find_spec("ziglang")
    zig = shutil.which("zig", path=Path(package.origin).parent) if package and package.origin else None
    if zig is None:
        return None
    # `cc` links no C++ library, which zig would spend minutes building and which no kernel needs.
    return Compiler([zig, "c++", "-target", target.zig_target], [zig, "cc", "-target", target.zig_target, "-s"])


def find_compiler() -> Compiler:
    """The compiler for this machine."""
    here = this_platform()
    if command := split_command(os.environ.get("CXX", ""), here.system):
        if not shutil.which(command[0]):
            raise KernelError(f"CXX names {command[0]}, which was not found; install g++ or clang++, or unset CXX")
        return Compiler(command, command)
    if wants_zig(here) and (zig := zig_compiler(here)):
        return zig
    if program := _system_compiler():
        return Compiler([program], [program])
    raise KernelError(f"no C++ compiler was found; {CURE}")


def _ninja() -> str:
    try:
        import ninja

        found = shutil.which("ninja", path=ninja.BIN_DIR) or shutil.which("ninja")
    except ImportError:
        found = shutil.which("ninja")
    if found is None:
        raise KernelError("ninja was not found; run `pip install ninja`")
    return found


def _step(output: str, inputs: Sequence[str], command: Sequence[str]) -> str:
    # ninja hands a command to the shell, except on Windows, where the program splits it by other rules.
    line = subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)
    return f"build {output}: run {' '.join(inputs)}\n  line = {line.replace('$', '$$')}\n"


def _ninja_rules(root: Path, levels: Sequence[str], compiler: Compiler, target: Platform) -> str:
    flags = [*cpu_flags(root), *([] if target.system == "windows" else ["-fPIC"])]
    steps = ["rule run\n  command = $line\n"]
    units = [root.absolute() / name for name in source_files(root) if name.endswith(".cpp")]
    for level in levels:
        objects = {f"{level}-{index}.o": unit for index, unit in enumerate(units)}
        options = [*flags, *FLAGS_OF_LEVEL[level], f"-I{COMMON_HEADERS}", f"-I{root.absolute()}"]
        for name, source in objects.items():
            steps.append(_step(name, [], [*compiler.compile, *options, "-c", str(source), "-o", name]))
        library = level + target.library_suffix
        steps.append(_step(library, list(objects), [*compiler.link, *flags, "-shared", *objects, "-o", library]))
    return "".join(steps)


def build_libraries(root: Path, levels: Sequence[str], compiler: Compiler, target: Platform) -> dict[str, bytes]:
    """The compiled library at each of these vector levels."""
    with tempfile.TemporaryDirectory(prefix="dain_ops-", ignore_cleanup_errors=True) as folder:
        Path(folder, "build.ninja").write_bytes(os.fsencode(_ninja_rules(root, levels, compiler, target)))
        build = subprocess.run([_ninja(), "--quiet"], cwd=folder, capture_output=True, text=True, errors="replace")
        if build.returncode:
            raise BuildError(build.stdout + build.stderr)
        return {level: Path(folder, level + target.library_suffix).read_bytes() for level in levels}

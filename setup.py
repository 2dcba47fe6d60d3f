"""Maps the source folders to packages and builds the CPU kernels. The rest is in pyproject.toml.

DAIN_WHEEL_PLATFORM, a wheel's platform tag, builds for that platform instead of this one. See .ci/build_wheels.py.
"""

import importlib
import os
import sys
import types
from pathlib import Path

from setuptools import Command, Distribution, find_packages, setup

# Imported under another name, because importing dain_ops would make torch a build requirement.
sys.modules["kernel_runtime"] = types.ModuleType("kernel_runtime")
sys.modules["kernel_runtime"].__path__ = [str(Path("dain_ops/runtime").absolute())]
compilers, files, platforms, sources = (
    importlib.import_module(f"kernel_runtime.{name}") for name in ("compiler", "files", "platforms", "sources")
)

FOLDER_OF_PACKAGE = {"dain.models": "models", "dain.weights": "weights", "dain.examples": "examples"}
KERNEL_ROOTS = [Path(root) for root in ("dain_ops", "dain/pipeline", "dain/training", "models/network")]
KERNEL_SOURCES = [f"**/*{suffix}" for suffix in sources.SOURCE_SUFFIXES]
PAGE_FILES = [f"**/*{suffix}" for suffix in (".html", ".js", ".css", ".svg")]
WHEEL_TAG = os.environ.get("DAIN_WHEEL_PLATFORM")
TARGET = platforms.WHEEL_PLATFORMS[WHEEL_TAG] if WHEEL_TAG else platforms.this_platform()


class BuildKernels(Command):
    """Takes the place of build_ext. The libraries are no Python extensions, and need none of its compilers."""

    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_lib", "build_lib"))

    def run(self) -> None:
        for root in KERNEL_ROOTS:
            try:
                self._build(root)
            except compilers.KernelError as error:
                if WHEEL_TAG:
                    raise
                # The install goes on. The first run tries again, and names the cause if the reference must stand in.
                self.warn(f"the kernels in {root} were not built: {error}")

    def _build(self, root: Path) -> None:
        in_wheel = Path("dain", root) if root.parts[0] == "models" else root
        folder = root if self.editable_mode else self.build_lib / in_wheel
        folder.mkdir(parents=True, exist_ok=True)
        levels = sources.vector_levels(root, TARGET)
        paths = {level: folder / sources.library_name(root, level, TARGET) for level in levels}
        for stale in set(folder.glob(f"{sources.LIBRARY_PREFIX}*")) - set(paths.values()):
            stale.unlink()
        if WHEEL_TAG or not all(path.exists() for path in paths.values()):
            compiler = compilers.zig_compiler(TARGET) if WHEEL_TAG else compilers.find_compiler()
            for level, library in compilers.build_libraries(root, levels, compiler, TARGET).items():
                with files.atomic_write(paths[level], executable=True) as file:
                    file.write(library)

    def get_source_files(self) -> list[str]:
        return []  # They are package data.


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    packages=[
        *find_packages(include=["dain", "dain.*", "dain_ops", "dain_ops.*"]),
        *FOLDER_OF_PACKAGE,
        *(f"dain.models.{name}" for name in find_packages("models")),
    ],
    package_dir=FOLDER_OF_PACKAGE,
    include_package_data=False,
    package_data={"": ["py.typed", "*.safetensors", "*.md", "bunny.mp4", *PAGE_FILES, *KERNEL_SOURCES]},
    distclass=PlatformDistribution,
    cmdclass={"build_ext": BuildKernels},
    # Not in pyproject.toml, which would fetch its 100 MB for those who have a compiler too.
    setup_requires=[compilers.ZIG_REQUIREMENT] if WHEEL_TAG or compilers.wants_zig(TARGET) else [],
    options={"bdist_wheel": {"py_limited_api": "cp311", **({"plat_name": WHEEL_TAG} if WHEEL_TAG else {})}},
)

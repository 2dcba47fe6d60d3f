"""Maps the source folders to packages and builds the CPU kernels. The rest is in pyproject.toml."""

import runpy
from pathlib import Path

from setuptools import Extension, find_packages, setup

# Run by path, because importing dain_ops would make torch a build requirement.
sources = runpy.run_path("dain_ops/runtime/sources.py")

FOLDER_OF_PACKAGE = {"dain.models": "models", "dain.weights": "weights"}
KERNEL_FOLDERS = {
    "dain_ops": "dain_ops",
    "dain.models.network": "models/network",
    "dain.pipeline": "dain/pipeline",
    "dain.training": "dain/training",
}


def cpu_kernels(package: str, folder: str) -> Extension:
    csrc = Path(folder, "csrc")
    return Extension(
        f"{package}.{sources['library_stem'](csrc)}",
        sources=[path.as_posix() for path in sorted(csrc.glob("*.cpp"))],
        include_dirs=["dain_ops/csrc"],
        extra_compile_args=[*sources["CPU_FLAGS"], *sources["layout_flags"](csrc), "-g0"],
        language="c++",
        optional=True,  # Without a compiler the install goes on, and the PyTorch reference runs.
        py_limited_api=True,
    )


setup(
    packages=[
        *find_packages(include=["dain", "dain.*", "dain_ops", "dain_ops.*"]),
        *FOLDER_OF_PACKAGE,
        *(f"dain.models.{name}" for name in find_packages("models")),
    ],
    package_dir=FOLDER_OF_PACKAGE,
    include_package_data=False,
    package_data={"": ["py.typed", "csrc/*", "*.safetensors", "*.md", "*.html", "*.js", "*.css"]},
    ext_modules=[cpu_kernels(package, folder) for package, folder in KERNEL_FOLDERS.items()],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

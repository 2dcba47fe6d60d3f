"""Video frame interpolation."""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any


class _CloneFinder:
    """In a clone, models/, weights/ and examples/ lie beside this package. An install puts them inside it."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_beside = name in ("dain.models", "dain.weights", "dain.examples")
        return PathFinder.find_spec(name, [str(Path(__file__).parent.parent)]) if is_beside else None


if not (Path(__file__).parent / "models").is_dir():
    sys.meta_path.insert(0, _CloneFinder())

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .errors import CancelledError, DainError, InputError
    from .export import export_onnx
    from .jobs.batch import interpolate_videos
    from .jobs.handle import RunningJob, start_job
    from .jobs.results import BatchItem, Notice, Progress, Result
    from .jobs.single import interpolate_video
    from .loading import load_model
    from .models import Interpolator
    from .options import Options
    from .pipeline.arrays.interpolation import TimedFrame, interpolate_frames

__all__ = [
    "BatchItem",
    "CancelledError",
    "DainError",
    "InputError",
    "Interpolator",
    "Notice",
    "Options",
    "Progress",
    "Result",
    "RunningJob",
    "TimedFrame",
    "export_onnx",
    "interpolate_frames",
    "interpolate_video",
    "interpolate_videos",
    "load_model",
    "start_job",
]

# Each name loads on first use, so that `dain --help` needs no torch and training needs no PyAV.
_NAMES_OF_MODULE = {
    "errors": ("CancelledError", "DainError", "InputError"),
    "export": ("export_onnx",),
    "jobs.batch": ("interpolate_videos",),
    "jobs.handle": ("RunningJob", "start_job"),
    "jobs.results": ("BatchItem", "Notice", "Progress", "Result"),
    "jobs.single": ("interpolate_video",),
    "loading": ("load_model",),
    "models": ("Interpolator",),
    "options": ("Options",),
    "pipeline.arrays.interpolation": ("TimedFrame", "interpolate_frames"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_OF_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""How a model looks at a job's frames: at which scale, and whether along curved paths."""

from typing import Any, NamedTuple

from dain.errors import InputError
from dain.media.picture import PictureFormat
from dain.models import Interpolator
from dain.options import Settings

_LINES_AT_FULL_SCALE = 1440


class View(NamedTuple):
    scale: float
    curves: bool
    smaller_scales: tuple[float, ...] = ()  # To turn to when memory runs out, unless the user chose the scale.

    @property
    def stream_keywords(self) -> dict[str, Any]:
        """Defaults are left out, so that a model may define `stream` with no arguments."""
        return ({"scale": self.scale} if self.scale != 1 else {}) | ({"curves": True} if self.curves else {})


def check_scale(model: Interpolator, settings: Settings) -> None:
    if settings.scale is not None and settings.scale not in model.scales:
        offered = ", ".join(f"{scale:g}" for scale in model.scales)
        raise InputError(f"this model has no --scale {settings.scale:g}; choose from auto, {offered}")


def choose_view(model: Interpolator, picture: PictureFormat, settings: Settings) -> View:
    check_scale(model, settings)
    curves = settings.curves and model.has_curves
    if settings.scale is not None:
        return View(settings.scale, curves)
    is_large = min(picture.width, picture.height) > _LINES_AT_FULL_SCALE
    scale = 0.5 if is_large and 0.5 in model.scales else 1.0
    return View(scale, curves, tuple(smaller for smaller in model.scales if smaller < scale))

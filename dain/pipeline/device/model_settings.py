"""How a model looks at a job's frames: at which scale, in which precision, and whether along curved paths."""

from typing import Any, NamedTuple

from dain.errors import InputError
from dain.media.picture import PictureFormat
from dain.models import FrameStream, Interpolator
from dain.options import Settings

_MOST_LINES_SEEN = 1440


class View(NamedTuple):
    scale: float
    curves: bool
    smaller_scales: tuple[float, ...] = ()  # To turn to when memory runs out, unless the user chose the scale.
    precision: str | None = None  # None leaves it to a check on the device.

    def open_stream(self, model: Interpolator) -> FrameStream:
        """Defaults are left out, so that a model may define `stream` with no arguments."""
        defaults = {"scale": 1, "curves": False, "precision": model.precisions[0]}
        chosen: dict[str, Any] = {name: getattr(self, name) for name in defaults}
        return model.stream(**{name: value for name, value in chosen.items() if value not in (None, defaults[name])})


def check_scale(model: Interpolator, settings: Settings) -> None:
    if settings.scale is not None and settings.scale not in model.scales:
        offered = ", ".join(f"{scale:g}" for scale in model.scales)
        raise InputError(f"this model has no --scale {settings.scale:g}; choose from auto, {offered}")


def choose_view(model: Interpolator, picture: PictureFormat, settings: Settings) -> View:
    check_scale(model, settings)
    curves = settings.curves and model.has_curves
    if settings.scale is not None:
        return View(settings.scale, curves, precision=settings.precision)
    lines = min(picture.width, picture.height)
    scale = max((each for each in model.scales if each * lines <= _MOST_LINES_SEEN), default=min(model.scales))
    return View(scale, curves, tuple(smaller for smaller in model.scales if smaller < scale), settings.precision)

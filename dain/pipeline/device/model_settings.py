"""The scale, the precision and the kind of motion path with which a model runs on a job's frames."""

from typing import NamedTuple

from dain.errors import InputError
from dain.media.picture import PictureFormat
from dain.models import FrameStream, Interpolator
from dain.options import Settings

from .aligned_stream import AlignedStream

_MAX_LINES = 1440  # Larger frames are scaled down for the network, unless the user chose a scale.
_MAX_HAND_HELD_LINES = 720  # Things move further between photos. At half the size they look as good, in half the time.


class ModelSettings(NamedTuple):
    scale: float
    curves: bool
    smaller_scales: tuple[float, ...] = ()  # Fallbacks for when memory runs out, unless the user chose the scale.
    precision: str | None = None  # None leaves it to a check on the device.
    aligns: bool = False

    def open_stream(self, model: Interpolator) -> FrameStream:
        if self.aligns:
            return AlignedStream(lambda: model.stream(scale=self.scale, curves=False, precision=self.precision))
        return model.stream(scale=self.scale, curves=self.curves, precision=self.precision)


def check_scale(model: Interpolator, settings: Settings) -> None:
    if settings.scale is not None and settings.scale not in model.scales:
        offered = ", ".join(f"{scale:g}" for scale in model.scales)
        raise InputError(f"this model has no --scale {settings.scale:g}; choose from auto, {offered}")


def choose_model_settings(
    model: Interpolator, picture: PictureFormat, settings: Settings, is_hand_held: bool = False
) -> ModelSettings:
    check_scale(model, settings)
    curves = settings.curves and model.has_curves
    if settings.scale is not None:
        return ModelSettings(settings.scale, curves, precision=settings.precision, aligns=is_hand_held)
    lines, most = min(picture.width, picture.height), _MAX_HAND_HELD_LINES if is_hand_held else _MAX_LINES
    scale = max((each for each in model.scales if each * lines <= most), default=min(model.scales))
    return ModelSettings(
        scale, curves, tuple(smaller for smaller in model.scales if smaller < scale), settings.precision, is_hand_held
    )

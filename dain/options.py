"""What a caller may ask of a job, and the same after checking."""

import contextlib
import itertools
import math
import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, get_args

from .errors import InputError

if TYPE_CHECKING:
    from .mask import Mask, MaskOption

MAX_SIDE = 16384
MAX_FACTOR = 1024
MAX_RATE = 100_000
MAX_RAMP_POINTS = 100_000
MAX_INPUT_FILES = 500_000

Number = int | float | Fraction | str
Precision = Literal["auto", "bfloat16", "float16", "float32"]
PRECISIONS = get_args(Precision)
FieldMode = Literal["auto", "progressive", "tff", "bff", "telecine"]
FIELD_MODES = get_args(FieldMode)
Last = Literal["hold", "stop"]
LAST_MODES = get_args(Last)
RampOption = str | Mapping[Any, Number] | Iterable[tuple[Number, Number]]

_EXCLUSIVE = (
    *(("factor", "fps"), ("slow", "ramp"), ("start", "start_frame"), ("end", "end_frame")),
    *(("seconds", other) for other in ("factor", "slow", "ramp", "input_fps")),
)


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


class Options(TypedDict, total=False):
    """The keyword options of `interpolate_video`. Each is the command line's flag of the same name."""

    factor: Number | None
    fps: Number | None
    slow: Number | None
    ramp: RampOption | None
    seconds: Number | None
    loop: bool
    last: Last | None
    shutter: Number | None
    fields: FieldMode | None
    cuts: bool
    cut_sensitivity: Number | None
    still_mask: "MaskOption | None"
    dedup: bool
    curves: bool
    live: bool
    scale: Number | None
    precision: Precision | None
    start: Number | None
    end: Number | None
    start_frame: int | None
    end_frame: int | None
    input_fps: Number | None
    max_size: str | tuple[int, int] | None
    codec: str | None
    crf: float | None
    lossless: bool
    encoder_options: Mapping[str, str] | None
    pipe_format: Literal["y4m", "matroska"] | None
    hardware_codecs: bool
    allow_damage: bool
    overwrite: bool
    segment_seconds: Number | None


@dataclass(frozen=True)
class Settings:
    """Options that passed their checks, with exact numbers. `factor` counts only where `fps` is None."""

    factor: Fraction = Fraction(2)
    fps: Fraction | None = None
    slow: Fraction = Fraction(1)
    ramp: tuple[tuple[Fraction, Fraction], ...] | None = None  # Rising times of the input, each with its speed.
    seconds: Fraction | None = None
    loop: bool = False
    last: Last = "hold"
    shutter: Fraction = Fraction(0)  # In degrees.
    fields: FieldMode = "auto"
    cuts: bool = True
    cut_sensitivity: float = 1.0
    still_mask: "Mask | None" = None
    dedup: bool = False
    curves: bool = True
    live: bool = False
    scale: float | None = None  # None for auto.
    precision: str | None = None  # None for auto.
    start: Fraction | None = None
    end: Fraction | None = None
    start_frame: int | None = None
    end_frame: int | None = None
    input_fps: Fraction | None = None
    max_size: Size | None = None
    codec: str | None = None
    crf: float | None = None
    lossless: bool = False
    encoder_options: dict[str, str] = field(default_factory=dict)
    pipe_format: str | None = None
    hardware_codecs: bool = True
    allow_damage: bool = False
    overwrite: bool = False
    segment_seconds: Fraction | None = None


def check_options(options: Options) -> Settings:
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise TypeError(f"unknown option {unknown[0]!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for first, second in _EXCLUSIVE:
        if first in given and second in given:
            raise InputError(f"give {_flag(first)} or {_flag(second)}, not both")
    if "slow" in given or "ramp" in given:
        given.setdefault("factor", 1)
    if given.get("live"):
        given["curves"] = False
    for name, value in given.items():
        given[name] = _PARSERS.get(name, lambda value, _: value)(value, _flag(name))
    settings = Settings(**given)
    if settings.factor * settings.slow > MAX_FACTOR:
        raise InputError(f"--factor times --slow must be at most {MAX_FACTOR}")
    if settings.loop and settings.last == "stop":
        raise InputError("give --loop or --last stop, not both: a loop goes on from its last frame to its first")
    if settings.live:
        _check_live(settings)
    if settings.lossless and settings.crf is not None:
        raise InputError("give --crf or --lossless, not both")
    if settings.end is not None and settings.end <= (settings.start or 0):
        raise InputError("--end must come after --start")
    if settings.end_frame is not None and settings.end_frame < (settings.start_frame or 1):
        raise InputError("--end_frame must not come before --start_frame")
    return settings


def _check_live(settings: Settings) -> None:
    uses = {"--loop": settings.loop, "--shutter": settings.shutter, "--dedup": settings.dedup}
    for flag, is_used in (uses | {"--fields telecine": settings.fields == "telecine"}).items():
        if is_used:
            raise InputError(f"give --live or {flag}, not both: {flag} has to wait for later frames")


def _flag(name: str) -> str:
    return f"--{name}" if name.endswith("_frame") else f"--{name.replace('_', '-')}"


def _python_number(value: Any) -> Any:
    """Converts a NumPy scalar or a one-element tensor to a Python number. A float32 0.1 becomes exactly 0.1."""
    if not hasattr(value, "item") or math.prod(value.shape) != 1:
        return value
    import numpy as np  # Here, so that --help does not wait for it.

    number = value.item()
    return float(str(np.float32(number))) if isinstance(number, float) and value.itemsize < 8 else number


def _number(value: Number, flag: str, lowest: float, highest: float) -> Fraction:
    value = _python_number(value)
    # No exponents: Fraction("1e999999999") would compute for hours.
    text = str(value).strip()
    if isinstance(value, float) and lowest <= value <= highest:
        text = f"{value:.15f}"
    if re.fullmatch(r"([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20}|[0-9]{1,20}/0*[1-9][0-9]{0,19})", text):
        number = Fraction(text).limit_denominator(1_000_000)
        if lowest <= float(number) <= highest:
            return number
    raise InputError(f"{flag} must be a number from {lowest:.10g} to {highest:.10g}, not {value!r}")


def parse_rate(value: Number, flag: str) -> Fraction:
    """Frames a second. 23.976, 29.97, 59.94 and their kin mean the exact n/1001 rates that they stand for."""
    rate = _number(value, flag, 0.001, MAX_RATE)
    whole = round(rate * Fraction(1001, 1000))
    broadcast = Fraction(whole * 1000, 1001)
    if rate.denominator > 1 and whole and whole % 6 == 0 and abs(rate - broadcast) < Fraction(5, 1000):
        return broadcast
    return rate.limit_denominator(10_000)


def _time(value: Number, flag: str) -> Fraction:
    clock = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5}):([0-5]?[0-9](?:\.[0-9]{1,9})?)", str(value).strip())
    if clock:
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + Fraction(clock[3])
    try:
        return _number(value, flag, 0, 1e9)
    except InputError:
        raise InputError(f"{flag} must be a time such as 90, 1:30 or 0:01:30.5, not {value!r}") from None


def _frame_number(value: int, flag: str) -> int:
    value = _python_number(value)
    if not isinstance(value, int) or value < 1:
        raise InputError(f"{flag} counts frames from 1, and cannot be {value!r}")
    return value


def _speed(value: Number, flag: str) -> Fraction:
    return _number(value, flag, 0.001, MAX_FACTOR)


def _ramp(value: Any, flag: str) -> tuple[tuple[Fraction, Fraction], ...]:
    points = value.items() if isinstance(value, Mapping) else value
    if isinstance(value, str):
        points = (point.split("=") for point in value.split(",", MAX_RAMP_POINTS + 1))
    elif hasattr(value, "detach"):  # A tensor would make an object for each of its rows at once.
        points = value.detach().cpu().numpy()
    try:
        pairs = [(time, speed) for time, speed in itertools.islice(points, MAX_RAMP_POINTS + 1)]
    except (TypeError, ValueError):
        pairs = []
    if not pairs:
        raise InputError(f"{flag} takes TIME=SPEED pairs, such as 0=1,2=1,2.5=0.25, not {reprlib.repr(value)}")
    if len(pairs) > MAX_RAMP_POINTS:
        raise InputError(f"{flag} may have at most {MAX_RAMP_POINTS:,} points")
    ramp = tuple((_time(time, f"a time in {flag}"), _speed(speed, f"a speed in {flag}")) for time, speed in pairs)
    for (earlier, _), (later, _) in itertools.pairwise(ramp):
        if later <= earlier:
            raise InputError(f"the times in {flag} must rise, but {float(later):g} follows {float(earlier):g}")
    return ramp


def _mask(value: Any, flag: str) -> "Mask":
    from .mask import read_mask  # Here, so that --help does not wait for NumPy.

    return read_mask(value, flag)


def _scale(value: Number, flag: str) -> float | None:
    if value == "auto":
        return None
    with contextlib.suppress(InputError):
        if (scale := float(_number(value, flag, 0, 1))) in (1, 0.5, 0.25):
            return scale
    raise InputError(f"{flag} must be auto, 1, 0.5 or 0.25, not {value!r}")


def _precision(value: str, flag: str) -> str | None:
    if value not in PRECISIONS:
        raise InputError(f"{flag} must be one of {', '.join(PRECISIONS)}, not {value!r}")
    return None if value == "auto" else value


def _fields(value: str, flag: str) -> str:
    if value not in FIELD_MODES:
        raise InputError(f"{flag} must be one of {', '.join(FIELD_MODES)}, not {value!r}")
    return value


def _last(value: str, flag: str) -> str:
    if value not in LAST_MODES:
        raise InputError(f"{flag} must be hold or stop, not {value!r}")
    return value


def _size(value: Any, flag: str) -> Size:
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value).strip().lower()
    if text == "full":
        return Size(MAX_SIDE, MAX_SIDE)
    if (sides := re.fullmatch(r"([0-9]{1,5})x([0-9]{1,5})", text)) and min(map(int, sides.groups())) >= 2:
        return Size(*map(int, sides.groups()))
    raise InputError(f"{flag} must be full, or a size such as 1920x1080, not {reprlib.repr(value)}")


def _encoder_options(value: Mapping[str, str], flag: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InputError(f"encoder_options must be a dict, such as {{'preset': 'slow'}}, not {reprlib.repr(value)}")
    return {str(key): str(text) for key, text in value.items()}


def _pipe_format(value: str, flag: str) -> str:
    if value not in ("y4m", "matroska"):
        raise InputError(f"{flag} must be y4m or matroska, not {value!r}")
    return value


_PARSERS: dict[str, Any] = {
    "factor": lambda value, flag: _number(value, flag, 1, MAX_FACTOR),
    "slow": _speed,
    "ramp": _ramp,
    "seconds": lambda value, flag: _number(value, flag, 0.01, 1e6),
    "max_size": _size,
    "last": _last,
    "fields": _fields,
    "shutter": lambda value, flag: _number(value, flag, 0, 360),
    "cut_sensitivity": lambda value, flag: float(_number(value, flag, 0.1, 10)),
    "still_mask": _mask,
    "scale": _scale,
    "precision": _precision,
    "fps": parse_rate,
    "input_fps": parse_rate,
    "start": _time,
    "end": _time,
    "start_frame": _frame_number,
    "end_frame": _frame_number,
    "crf": lambda value, flag: float(_number(value, flag, 0, 63)),
    "encoder_options": _encoder_options,
    "pipe_format": _pipe_format,
    "segment_seconds": lambda value, flag: _number(value, flag, 0.01, 1e9),
}


def check_file_count(count: int, name: object) -> None:
    if count > MAX_INPUT_FILES:
        raise InputError(f"{name} has more than {MAX_INPUT_FILES:,} files, which is the limit for one run")


def check_size(width: int, height: int, name: object) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{name} is {width}x{height}, and the limit is {MAX_SIDE} pixels a side")

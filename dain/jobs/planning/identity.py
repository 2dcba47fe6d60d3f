"""What makes two runs the same job, also when a new release with new weights came between them."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Mapping

import torch

from dain import __version__
from dain.errors import InputError
from dain.loading import MODEL_NAMES, load_model
from dain.models import Interpolator
from dain.options import Settings

from .plan import Job

RECORD_VERSION = 2

Description = dict[str, str]

# Recorded only where they differ from their defaults, so a new option needs no new version of the record.
_OPTIONAL = ("curves", "scale", "ramp", "loop", "shutter", "fields", "cut_sensitivity", "still_mask")
_SHIPPED, _RELEASE = "shipped model", "dain version"

# Version 1, which release 0.1 wrote, has no name for a shipped model, and none of the optional settings.
_SHIPPED_IN_VERSION_1 = {
    "Network c9408158cae7bacc311d4bca95f1d65888163849f58d546083627847472f2354": "fast",
    "Splat df4cf3c3309f1e5ad785b03ffb355054fc77f82f7f7890faf95848989ec238f2": "splat",
    "Network 63f8ced3c508daf12222031bda2d2c463e1525df94712f1a28687c50578e1abb": "fast",
    "Splat 9501de5a71beecc4939347c6ae0aa7bc2b683ab7462ed59cfd16bfc3426c253e": "splat",
    "Network 48e688e8eb3fd09777dc3e9fa3723ff3d584af41ef29df114eccf41e88a9d6c7": "fine",
    "Network cf260773a2e507e5530c1b25f3e744bd6caa946bc6c2924123b1acd8dd9f4e12": "fast",
    "Splat b392ef26cbeb8a5fdbc056872be51fad5e2e37994725abe9a49759a05897edec": "splat",
    "Network af73d51798295464f8d806c17d6e74f1a5b3a8f07898f508bc9881a67b9f5846": "fine",
    "Network dd2e5e38c11a7eb53c77e8dd50f21052adbc7eac62340fcc4cbd052253dc7e03": "fast",
    "Network d3e5aa830287c28ea332c2e317735b2201a903242b68d4e96d4fc0637d93a59d": "fine",
    "Splat 73e4241afdc0a2a6f1ca327e7a3a25c75d5bed323405959bb08c8526e1928c63": "splat",
}
_SETTINGS_OF_VERSION_1 = Settings(curves=False, scale=1.0)
# Encoder defaults that earlier releases lacked. None may alter the stream's header, or the segments would not join.
_ADDED_DEFAULTS = {"b-bias=-20", "b_qfactor=1", "b_qoffset=0"}


def model_identity(model: Interpolator) -> str:
    digest = hashlib.sha256()
    for key, tensor in sorted(model.state_dict().items()):
        digest.update(key.encode() + tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return f"{type(model).__name__} {digest.hexdigest()}"


@functools.cache
def shipped_name(identity: str) -> str:
    """The name under which this release ships that very model, however the caller loaded it. Empty for any other."""
    for name in MODEL_NAMES:
        with contextlib.suppress(InputError):  # Not every model ships with weights.
            if model_identity(load_model(name)) == identity:
                return name
    return ""


def describe_job(job: Job, model: str) -> Description:
    """All that decides a segment's content. The device is not part of it, so a job may move between devices."""
    source, timeline, encoding = job.source, job.timeline, job.encoding
    options = " ".join(f"{key}={value}" for key, value in sorted(encoding.options.items()))
    header = hashlib.sha256(encoding.header).hexdigest()[:16]
    return {
        "input": f"{source.identity} {source.picture}",
        "part": f"{source.origin} {source.first} {source.end}",
        "frame rate": f"{timeline.rate} slow={timeline.time_map.slow} parts={timeline.parts}",
        "cuts": str(job.settings.cuts),
        "dedup": str(job.settings.dedup),
        **_optional_settings(job.settings),
        "model": model,
        "encoder": f"{encoding.codec} {encoding.pixel_format} {options} {header}",
        _RELEASE: __version__,
    }


def with_shipped_name(description: Description) -> Description:
    """For a job that may be resumed. Finding the name loads the shipped models, which a short job need not wait for."""
    return description | {_SHIPPED: shipped_name(description["model"])}


def differences(begun: Mapping[str, str], version: int, current: Description) -> list[str]:
    """The names of whatever keeps the current run from finishing the job that was begun."""
    excused = {_SHIPPED, _RELEASE}
    name = _SHIPPED_IN_VERSION_1.get(begun["model"]) if version == 1 else begun.get(_SHIPPED)
    if name and name == shipped_name(current["model"]):
        excused.add("model")
    had = begun["encoder"].split(" ")
    if had == [word for word in current["encoder"].split(" ") if word in had or word not in _ADDED_DEFAULTS]:
        excused.add("encoder")
    if version == 1:
        excused |= {key for key, text in _optional_settings(_SETTINGS_OF_VERSION_1).items() if current.get(key) == text}
    return [key for key in {**current, **begun} if key not in excused and begun.get(key) != current.get(key)]


def as_in_version_1(settings: Settings) -> Settings:
    """What release 0.1 did, wherever the user has not asked for something else."""
    unset = [name for name in _OPTIONAL if getattr(settings, name) == getattr(Settings(), name)]
    return dataclasses.replace(settings, **{name: getattr(_SETTINGS_OF_VERSION_1, name) for name in unset})


def _optional_settings(settings: Settings) -> Description:
    values = {name: getattr(settings, name) for name in _OPTIONAL}
    return {name.replace("_", " "): str(value) for name, value in values.items() if value != getattr(Settings(), name)}

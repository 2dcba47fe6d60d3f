"""What makes two runs the same job, also when an upgrade with new weights came between them."""

import contextlib
import functools
import hashlib
from typing import TypedDict

import torch

from dain.errors import InputError
from dain.loading import MODEL_NAMES, load_model
from dain.models import Interpolator

from .plan import Job
from .signing import stored_options

# What a message calls an option that changed, where that is not its own name.
_TOPIC_OF_OPTION = {
    **dict.fromkeys(("factor", "fps", "slow", "input_fps"), "frame rate"),
    **dict.fromkeys(("start", "end", "start_frame", "end_frame"), "part"),
    **dict.fromkeys(("codec", "crf", "lossless", "encoder_options"), "encoder"),
}


class Request(TypedDict):
    """What the user asked for. The device is no part of it, so a job may move between devices."""

    input: str | None
    model: str
    shipped_model: str  # The name under which the release that began the job shipped that model, if it did.
    options: dict[str, str]


class Plan(TypedDict):
    """The timeline and encoding that a release chose for a request. These keys are a stored format."""

    timeline: str
    size: list[int]
    colour: list[int]
    codec: str
    pixel_format: str
    encoder_options: dict[str, str]
    header: str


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


def describe_request(job: Job, model: str) -> Request:
    """The request, as job.json stores it. This loads the shipped models, so only jobs that have segments call it."""
    options = stored_options(job.settings)
    return {"input": job.source.identity, "model": model, "shipped_model": shipped_name(model), "options": options}


def describe_plan(job: Job) -> Plan:
    source, picture, timeline, encoding = job.source, job.source.picture, job.timeline, job.encoding
    return {
        "timeline": f"{source.origin} {source.first} {source.end} {timeline.rate} {timeline.parts}",
        "size": [picture.width, picture.height],
        "colour": [int(code) for code in (picture.matrix, picture.range, picture.primaries, picture.transfer)],
        "codec": encoding.codec,
        "pixel_format": encoding.pixel_format,
        "encoder_options": encoding.options,
        "header": hashlib.sha256(encoding.header).hexdigest()[:16],
    }


def differences(begun: Request, current: Request) -> list[str]:
    """The names of everything in which the current run differs from the job that was begun."""
    changed = ["input"] if begun["input"] != current["input"] else []
    for name in {**current["options"], **begun["options"]}:
        if begun["options"].get(name) != current["options"].get(name):
            changed.append(_TOPIC_OF_OPTION.get(name, name.replace("_", " ")))
    is_same_shipped_model = begun["shipped_model"] and begun["shipped_model"] == current["shipped_model"]
    if begun["model"] != current["model"] and not is_same_shipped_model:
        changed.append("model")
    return list(dict.fromkeys(changed))


def options_of_topic(topic: str) -> list[str]:
    return [name for name, other in _TOPIC_OF_OPTION.items() if other == topic]

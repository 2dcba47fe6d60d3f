"""Whether a file that has an output's name is that output, so that a batch may skip its input."""

from collections.abc import Iterable
from pathlib import Path

from dain.errors import InputError
from dain.media.read.opening import read_failures
from dain.media.read.signed import read_signature
from dain.notices import Notices
from dain.options import Settings

from .destination import find_destination
from .inputs import Inputs, check_readable
from .plan import open_source, plan_job
from .signing import input_hash, sign

_ROUNDING_SECONDS = 0.02  # GIF counts in hundredths.


def check_is_done(inputs: Inputs, output: Path, settings: Settings, model_labels: Iterable[str]) -> None:
    """Raises InputError, with the difference, if `output` is something else."""
    check_readable(inputs.files[0])
    if difference := _difference(inputs, output, settings, model_labels):
        raise InputError(f"{output} already exists, but {difference}; --overwrite replaces it")


def _difference(inputs: Inputs, output: Path, settings: Settings, model_labels: Iterable[str]) -> str | None:
    signature, path = read_signature(output), inputs.files[0]
    if signature is None or not signature.options_hash:
        return _difference_in_length(inputs, output, settings)
    with read_failures(path):
        if signature.input_hash != input_hash(path):
            return f"it was made from another video, or {path} has changed since"
        if all(signature.options_hash != sign(path, settings, model).options_hash for model in model_labels):
            return "it was made from another part, or with other options"
    return None


def _difference_in_length(inputs: Inputs, output: Path, settings: Settings) -> str | None:
    """Compares only the length, for outputs that do not record how they were made."""
    quiet = Notices(quiet=True)
    try:
        made = open_source(Inputs("video", str(output), output, [output]), Settings(), quiet)
    except InputError:
        return "it is not a whole video"
    source = open_source(inputs, settings, quiet)
    job = plan_job(source, find_destination(output, inputs, settings).container, settings, (), quiet)
    assert source.end is not None and made.end is not None
    found, planned = float(made.end - made.first), float(job.timeline.output_length(source.first, source.end))
    if abs(found - planned) > float(1 / job.timeline.rate) + _ROUNDING_SECONDS:
        return f"it lasts {found:.2f} s, not {planned:.2f}"
    return None

"""The flags of DAIN's own train.py that have no twin among ours. docs/migrating.md says what each one does here."""

import argparse
import math
import warnings
from pathlib import Path

from dain.errors import InputError
from dain.training.recipe import default_recipe

# For each flag, the start of its parameters' names, and the original's default.
_PART_OF_COEFFICIENT = {
    "filter_lr_coe": ("initScaleNets_filter", 1.0),
    "ctx_lr_coe": ("ctxNet", 1.0),
    "flow_lr_coe": ("flownets", 0.01),
    "depth_lr_coe": ("depthNet", 0.01),
}
_RATE_FLAGS = (*_PART_OF_COEFFICIENT, "rectify_lr")
_WITHOUT_EFFECT = ("patience", "factor", "workers")
_FLAGS = (*_RATE_FLAGS, *_WITHOUT_EFFECT, "occ_lr_coe", "save_which", "alpha", "uid")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("flags of the original DAIN, which imply --model dain").add_argument
    for flag, (part, default) in _PART_OF_COEFFICIENT.items():
        add(f"--{flag}", type=float, metavar="N", help=f"the rate of {part}, as a share of --lr (default: {default})")
    add("--rectify_lr", type=float, metavar="RATE", help="the rate of rectifyNet (default: --lr)")
    add("--save_which", type=int, choices=[1], help="only the rectified frame is scored")
    add("--alpha", type=float, nargs=2, metavar="W", help="0 1, as only the rectified frame has a loss")
    add("--uid", metavar="NAME", help="--out model_weights/NAME (default: dain)")
    for flag in ("occ_lr_coe", *_WITHOUT_EFFECT):
        add(f"--{flag}", type=float, metavar="N", help="has no effect")


def translate(arguments: argparse.Namespace) -> None:
    """Sets `model`, `out` and `part_rates` as those flags ask."""
    if not (given := [flag for flag in _FLAGS if getattr(arguments, flag) is not None]):
        return
    if arguments.model not in (None, "dain"):
        raise InputError(f"--{given[0]} is for --model dain, not for {arguments.model}")
    if arguments.alpha not in (None, [0, 1]):
        raise InputError("--alpha must be 0 1, because only the rectified frame has a loss")
    arguments.model = "dain"
    arguments.out = arguments.out or Path("model_weights", arguments.uid or "dain")
    if idle := [f"--{flag}" for flag in given if flag in _WITHOUT_EFFECT]:
        warnings.warn(f"ignoring {' and '.join(idle)}: dain has its own schedule and loader", stacklevel=2)
    if any(flag in _RATE_FLAGS for flag in given):
        arguments.part_rates = _part_rates(arguments)
        if not arguments.init and not arguments.resume and arguments.part_rates["flownets"] < 1:
            warnings.warn(
                "the flow network starts from random weights, and will barely learn at a low --flow_lr_coe; "
                "pass --pretrained best.pth",
                stacklevel=2,
            )


def _part_rates(arguments: argparse.Namespace) -> dict[str, float]:
    for flag in _RATE_FLAGS:
        if (value := getattr(arguments, flag)) is not None and not 0 <= value < math.inf:
            raise InputError(f"--{flag} must be 0 or more, not {value}")
    rates = {
        part: default if getattr(arguments, flag) is None else getattr(arguments, flag)
        for flag, (part, default) in _PART_OF_COEFFICIENT.items()
    }
    if arguments.rectify_lr is not None:
        rate = arguments.learning_rate or default_recipe("dain", bool(arguments.init), on_cpu=False).learning_rate
        rates["rectifyNet"] = arguments.rectify_lr / rate
    return rates

"""Train or fine-tune a model on triplets and videos."""

import argparse
import dataclasses
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from dain.errors import InputError
from dain.loading import load_model, new_model, with_all_stages
from dain.models.registry import trainable_names
from dain.training.checkpoint import CHECKPOINT_NAME, WEIGHTS_NAME, Checkpoint, footage_digest
from dain.training.data.clips import Clip
from dain.training.data.discovery import find_clips, find_pictures
from dain.training.data.split import split_clips
from dain.training.hardware import default_pool_gigabytes, training_device
from dain.training.losses.perception import HUB_MODEL, download_resnet
from dain.training.recipe import LASTING_GUIDANCE, OVERLAY_WEIGHT, PERCEPTUAL_WEIGHT, Recipe, default_recipe
from dain.training.run import process_count, train

from . import original_training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="*", type=Path, metavar="DATA", help="videos, folders of triplets or videos, or list files")
    add("--datasetPath", action="append", type=Path, default=[], metavar="DATA", help="the same as DATA")
    add("--out", type=Path, metavar="DIR", help=f"gets {WEIGHTS_NAME} and a checkpoint")
    add(
        "--model", "--netName", type=_model_name, metavar="NAME", help=f"{', '.join(trainable_names())} (default: fast)"
    )
    add("--init", "--pretrained", metavar="NAME|FILE", help="fine-tune these weights instead of starting afresh")
    add("--add-stages", action="store_true", help="with --init: add the stages that those weights lack")
    add("--keep-motion", action="store_true", default=None, help="with --init: train only the rendering stage")
    add("--pictures", nargs="+", type=Path, default=[], metavar="DIR", help="stills, as textures for generated scenes")
    add("--resume", action="store_true", help="carry on with the run in DIR, with its settings")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--steps", type=int, metavar="N")
    length("--minutes", type=float, metavar="M", help="time spent on steps (default: 10, or 3 with --init)")
    length("--epochs", "--numEpoch", type=float, metavar="N", help="as many samples as N passes over the triplets")
    add("--batch-size", "--batch_size", type=int, metavar="N", help="for each process (default: 16, or 4 on a CPU)")
    add("--crop", type=int, metavar="PIXELS", help="side of a sample (default: 256, or 128 on a CPU)")
    add("--learning-rate", "--lr", type=float, metavar="RATE", help="default: 6e-4, or 1e-4 with --init or for dain")
    add("--real-share", type=float, metavar="SHARE", help="the rest is generated (default: 0.25, or 0.75 with --init)")
    add("--sharpness-weight", type=float, metavar="W", help=f"more is sharper (default: {Recipe.sharpness_weight})")
    add("--overlay-weight", type=float, metavar="W", help=f"more pins captions (default: {OVERLAY_WEIGHT})")
    add("--perceptual-weight", type=float, metavar="W", help=f"0 needs no ResNet-18 (default: {PERCEPTUAL_WEIGHT})")
    add("--perceptual-network", type=Path, metavar="FILE", help=f"a local copy of {HUB_MODEL}")
    add(
        "--flow-guidance",
        type=float,
        metavar="W",
        help=f"first weight of the loss on known flow (default: 1, or {LASTING_GUIDANCE} with --init)",
    )
    held = parser.add_mutually_exclusive_group().add_argument
    held("--validation", nargs="+", type=Path, metavar="DATA", help="default: a tenth of DATA")
    held("--hold-out", nargs="+", default=[], metavar="PATTERN", help="validate on the names in DATA that match")
    add(
        "--pool-gigabytes",
        type=float,
        metavar="GB",
        help="footage kept on the device (default: a quarter of a GPU, up to 4)",
    )
    add("--seed", type=int, metavar="N")
    add("--device", default="auto", help="auto, cpu, mps or cuda:N")
    add("--half", action="store_true", help=f"store {WEIGHTS_NAME} as float16")
    add("--tensorboard", action="store_true", help="write curves and pictures to DIR/tensorboard")
    original_training.add_arguments(parser)


def _model_name(text: str) -> str:
    return "dain" if text in ("DAIN", "DAIN_slowmotion") else text


def run(arguments: argparse.Namespace) -> int:
    if not (data := arguments.data + arguments.datasetPath):
        raise InputError("name some footage to train on")
    original_training.translate(arguments)
    if arguments.out is None:
        raise InputError("name a folder for the run with --out")
    device = training_device(arguments.device)
    folder: Path = arguments.out
    if arguments.resume and not (folder / CHECKPOINT_NAME).exists():
        raise InputError(f"{folder} holds no run to resume")
    if not arguments.resume and any((folder / name).exists() for name in (CHECKPOINT_NAME, WEIGHTS_NAME)):
        raise InputError(f"{folder} already holds a run; pass --resume, or choose another folder")
    clips = find_clips(data, "train")
    if arguments.validation:
        training, validation = clips, find_clips(arguments.validation, "test")
    else:
        training, validation = split_clips(clips, arguments.hold_out)
    pictures = find_pictures(arguments.pictures)
    footage = footage_digest(training, pictures)
    checkpoint = (
        _resumed(arguments, training, footage) if arguments.resume else _started(arguments, training, footage, device)
    )
    checkpoint.half |= arguments.half
    resnet = (arguments.perceptual_network or download_resnet()) if checkpoint.settings.perceptual_weight else None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        train(
            checkpoint,
            training,
            validation,
            folder,
            device,
            pictures=pictures,
            resnet=resnet,
            tensorboard=arguments.tensorboard,
        )
    except torch.OutOfMemoryError as error:
        raise InputError("out of GPU memory; lower --batch-size, --crop or --pool-gigabytes") from error
    if os.environ.get("RANK", "0") == "0":
        print(f"{checkpoint.step} steps in {checkpoint.seconds / 60:.1f} min: {folder / WEIGHTS_NAME}", file=sys.stderr)
    return 0


def _chosen_settings(arguments: argparse.Namespace, training: list[Clip], batch_size: int) -> dict[str, Any]:
    chosen = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Recipe)}
    if arguments.epochs is not None:
        if not 0 < arguments.epochs < math.inf:
            raise InputError(f"--epochs must be above 0, not {arguments.epochs}")
        samples = arguments.epochs * sum(clip.frames - 2 for clip in training)
        chosen["steps"] = math.ceil(samples / (arguments.batch_size or batch_size) / process_count())
    return {name: value for name, value in chosen.items() if value is not None}


def _started(arguments: argparse.Namespace, training: list[Clip], footage: str, device: torch.device) -> Checkpoint:
    init = arguments.init
    named_init = init in trainable_names()
    name = arguments.model or (init if named_init else "fast")
    if named_init and name != init:
        raise InputError(f"--init {init} does not fit --model {name}")
    if arguments.keep_motion and not init:
        raise InputError("--keep-motion needs --init, as random weights follow no motion")
    defaults = default_recipe(name, fine_tuning=bool(init), on_cpu=device.type == "cpu")
    chosen = _chosen_settings(arguments, training, defaults.batch_size)
    chosen.setdefault("pool_gigabytes", default_pool_gigabytes(device))
    settings = Recipe(**{**dataclasses.asdict(defaults), **({"minutes": None} if "steps" in chosen else {}), **chosen})
    torch.manual_seed(settings.seed)
    model = new_model(name) if init is None else load_model(name, weights=None if named_init else init)
    if arguments.add_stages:
        model = with_all_stages(model)
    return Checkpoint(settings, model, {}, footage, process_count())


def _resumed(arguments: argparse.Namespace, training: list[Clip], footage: str) -> Checkpoint:
    checkpoint = Checkpoint.load(arguments.out)
    for name, value in _chosen_settings(arguments, training, checkpoint.settings.batch_size).items():
        if value != (stored := getattr(checkpoint.settings, name)):
            flag = f"--{name.replace('_', '-')} {'unset' if stored is None else stored}"
            raise InputError(
                f"the run in {arguments.out} has {flag}, not {value}; "
                f"to change it, start a new run with --init {arguments.out / WEIGHTS_NAME}"
            )
    if checkpoint.footage != footage:
        raise InputError(
            f"the run in {arguments.out} was started on other footage or pictures, or with another validation split"
        )
    if checkpoint.processes != process_count():
        raise InputError(f"the run in {arguments.out} needs {checkpoint.processes} processes, not {process_count()}")
    return checkpoint

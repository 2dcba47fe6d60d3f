"""`dain compare`."""

import argparse
import dataclasses
from fractions import Fraction
from pathlib import Path
from typing import cast

from tqdm import tqdm

from dain.compare.build import build_comparison
from dain.compare.excerpt import DEFAULT_SECONDS, RenderedResult, StoredResult, choose_excerpt, open_clip
from dain.compare.page import render_page
from dain.errors import InputError
from dain.jobs.folder.ownership import Ownership
from dain.jobs.folder.workspace import Workspace
from dain.jobs.planning.destination import Destination, write_failures
from dain.loading import MODEL_NAMES, load_model, resolve_device
from dain.media.containers import Container
from dain.media.source import Source
from dain.notices import Notices
from dain.options import FIELD_MODES, PRECISIONS, Options, Settings, check_options
from dain.pipeline.device.model_settings import check_scale
from dain.pipeline.device.placement import PlacedModel
from dain.timing.timeline import plan_timeline

from . import say
from .reporting import shown_notices

_HTML = Container("HTML", "html", encoders=(), lossless_encoders=())
_SIZES = range(16, 4097)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", help="a video, or a folder or pattern of images")
    add("result", nargs="?", metavar="OUTPUT", help="what `dain interpolate` made of it (default: interpolate now)")
    add("-o", dest="page", type=Path, required=True, metavar="PAGE.html")
    add("--overwrite", action="store_true", help="replace an existing page")
    add("--start", metavar="TIME", help="begin at this time of INPUT, such as 90 or 1:30")
    add("--end", metavar="TIME", help=f"stop before this time (default: after {DEFAULT_SECONDS} seconds)")
    add("--output-start", metavar="TIME", help="the time of INPUT at which OUTPUT begins, if it is only a part")
    add("--size", type=int, default=1280, metavar="PIXELS", help="shrink the pictures' longest side to this (1280)")

    add = parser.add_argument_group("as for `dain interpolate`").add_argument
    add("--factor", metavar="N")
    add("--fps", metavar="RATE")
    add("--slow", metavar="N")
    add("--ramp", metavar="TIME=SPEED,...")
    add("--loop", action="store_true")
    add("--input-fps", metavar="RATE")
    add("--fields", choices=FIELD_MODES)
    add("--no-cuts", dest="cuts", action="store_false")
    add("--cut-sensitivity", metavar="N")
    add("--still-mask", metavar="IMAGE")
    add("--shutter", metavar="DEGREES")
    add("--dedup", action="store_true")
    add("--allow-damage", action="store_true")
    add("--model", default="fast", choices=MODEL_NAMES, help="it also gives the flow and the depth")
    add("--scale", metavar="N")
    add("--precision", choices=PRECISIONS)
    add("--no-curves", dest="curves", action="store_false")
    add("--weights", type=Path, metavar="FILE")
    add("--device", default="auto", help="auto, cpu, mps, xpu or cuda:N")


def run(arguments: argparse.Namespace) -> int:
    given = vars(arguments)
    settings = check_options(cast(Options, {name: given[name] for name in Options.__annotations__ if name in given}))
    _check_usage(arguments)
    output_start = _parse_output_start(arguments.output_start)
    destination, notices = Destination(_HTML, arguments.page), Notices()
    with shown_notices():
        source = open_clip(arguments.input, settings, notices)
        stored = None if arguments.result is None else _open_result(arguments.result, source, settings, notices)
        mask = [settings.still_mask.path] if settings.still_mask and settings.still_mask.path else []
        ownership = Ownership(
            destination, [*source.files, *(stored.files if stored else []), *mask], arguments.overwrite
        )
        with write_failures(destination):
            ownership.check_place()
            ownership.files_to_replace()
        original = choose_excerpt(source, settings, notices)
        device = resolve_device(arguments.device)
        placed = PlacedModel(load_model(arguments.model, device, arguments.weights), device)
        check_scale(placed.model, settings)
        result: StoredResult | RenderedResult
        if stored:
            result, name = StoredResult(original, settings, stored, output_start), Path(stored.name).absolute().name
        else:
            result, name = RenderedResult(original, settings, placed), f"model {arguments.model}"
        seconds = original.timeline(settings).output_length(original.start, original.end)
        total = round((original.end - original.start) * source.clock.rate + seconds * result.rate)
        with (
            write_failures(destination),
            Workspace(ownership) as workspace,
            tqdm(total=total, unit="frame", leave=False, disable=None) as bar,
        ):
            comparison = build_comparison(original, result, name, settings, placed, arguments.size, bar.update)
            workspace.check_ours()
            size = workspace.unfinished_output.write_bytes(render_page(comparison).encode())
            workspace.publisher.stage(workspace.unfinished_output)
            workspace.publisher.publish(notices)
    say("wrote", f"{destination} ({size / 1e6:.1f} MB)")
    return 0


def _check_usage(arguments: argparse.Namespace) -> None:
    if arguments.page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o names the page, and must end in .html, not {str(arguments.page)!r}")
    if arguments.size not in _SIZES:
        raise InputError(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {arguments.size}")
    if arguments.result is None and arguments.output_start is not None:
        raise InputError("--output-start goes with an OUTPUT")


def _parse_output_start(text: str | None) -> Fraction | None:
    try:
        return check_options({"start": text}).start
    except InputError as error:
        raise InputError(str(error).replace("--start", "--output-start", 1)) from None


def _open_result(name: str, source: Source, settings: Settings, notices: Notices) -> Source:
    """Opens a finished result. Images have no frame rate, so theirs follows from --factor or --fps."""
    rate = plan_timeline(settings, source.clock.rate, source.first, source.first).rate
    return open_clip(name, dataclasses.replace(settings, input_fps=rate), notices)

"""`dain interpolate`."""

import argparse
import json
import sys
from fractions import Fraction
from typing import Any

from dain.errors import InputError
from dain.options import FIELD_MODES, LAST_MODES, MAX_FACTOR, PRECISIONS, Options

from . import BAD_INPUT, FAILURE, head_start
from .reporting import follow, print_summary, print_table, shown_notices

_MODEL_OF_NET_NAME = {"DAIN": "dain", "DAIN_slowmotion": "dain"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="videos, images, a folder or pattern of either, or - for a pipe")
    add("-o", "--output", help="a video, a folder, an image pattern, or - (default: a new name beside the input)")
    add("--overwrite", action="store_true", help="replace an existing output, or an unfinished job with other settings")
    add("--json", action="store_true", help="print the summary as JSON on standard output")

    add = parser.add_argument_group("timing").add_argument
    add("--factor", metavar="N", help="multiply the frame rate by N (default: 2, or 1 with --slow or --ramp)")
    add("--fps", metavar="RATE", help="make a constant frame rate, such as 60, 59.94 or 60000/1001")
    add("--slow", metavar="N", help="play N times as slowly, or faster if N is below 1; sound keeps its pitch")
    add("--ramp", metavar="TIME=SPEED,...", help="change the speed evenly between times, such as 0=1,2=1,2.5=0.25")
    add("--seconds", metavar="N", help="make images into a clip of this length (default for two photos: 2)")
    add("--loop", action="store_true", help="lead the last frame into the first")
    add("--last", choices=LAST_MODES, help="hold the last frame, which keeps the length (default), or stop on it")
    add("--shutter", metavar="DEGREES", help="add motion blur; 180 is half of each output frame's time")
    add("--start", metavar="TIME", help="begin at this time, such as 90 or 1:30")
    add("--end", metavar="TIME", help="stop before this time")
    add("--input-fps", metavar="RATE", help="the frame rate of input images (default: their own, or 24)")
    add("--fields", choices=FIELD_MODES, help="how to read interlaced or telecined video (default: auto)")
    add("--no-cuts", dest="cuts", action="store_false", help="interpolate across scene cuts too")
    add("--cut-sensitivity", metavar="N", help="find more cuts above 1, the default, and fewer below")
    add("--still-mask", metavar="IMAGE", help="never move the areas that are white in this image")
    add("--dedup", action="store_true", help="replace repeated frames with motion, as animation needs")
    add("--live", action="store_true", help="for a camera or a stream: write each frame at once, and never fall behind")
    add("--allow-damage", action="store_true", help="carry on with what can be read of a damaged input")

    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="fast (default), fine, splat or dain")
    add("--weights", metavar="FILE", help="weights to use instead of the shipped ones")
    add("--scale", metavar="N", help="the size at which the network looks: auto (default), 1, 0.5 or 0.25")
    add("--precision", choices=PRECISIONS, help="auto (default) is the quickest that passes a check on the device")
    add("--no-curves", dest="curves", action="store_false", help="move things on straight paths, from two frames")
    add("--device", default="auto", help="auto (default), cpu, mps, xpu, cuda:0, or several: cuda:0,cuda:1")
    add("--ray", metavar="ADDRESS", help="render on the Ray cluster at HOST:PORT, or auto")
    add("--segment-seconds", metavar="N", help="seconds of input in each resumable segment (default: 250-2000 frames)")

    add = parser.add_argument_group("encoding").add_argument
    add("--codec", metavar="NAME", help="h264, hevc, av1, vp9, prores, dnxhr, ffv1, or any FFmpeg encoder")
    add("--crf", metavar="N", help="quality: lower is better and larger")
    add("--max-size", metavar="WxH", help="shrink photos to fit, either way up, or full (default: what players take)")
    add("--lossless", action="store_true", help="keep source frames bit for bit")
    add("--encoder-option", action="append", default=[], metavar="KEY=VALUE", help="such as preset=slow; repeatable")
    add("--pipe-format", choices=["y4m", "matroska"], help="for -o - (default: y4m for raw input, else matroska)")
    add("--no-hardware-codecs", dest="hardware_codecs", action="store_false", help="never try NVENC or NVDEC")

    add = parser.add_argument_group("flags of the original DAIN").add_argument
    add("--netName", choices=list(_MODEL_OF_NET_NAME), help="--model dain")
    add("--time_step", metavar="T", help="--factor 1/T")
    add("--frame_input_dir", metavar="FOLDER", help="INPUT")
    add("--frame_output_dir", metavar="FOLDER", help="-o FOLDER/")
    add("--start_frame", type=int, metavar="N", help="the first frame to take, counted from 1")
    add("--end_frame", type=int, metavar="N", help="the last frame to take")


def _either(ours: Any, our_flag: str, theirs: Any, their_flag: str) -> Any:
    if ours is not None and theirs is not None:
        raise InputError(f"give {our_flag} or {their_flag}, not both")
    return theirs if ours is None else ours


def _factor_of_time_step(text: str | None) -> int | None:
    if text is None:
        return None
    try:
        step = float(Fraction(*map(int, text.split("/")))) if "/" in text else float(text)
        # 0.33 stands for a third.
        if 1 / MAX_FACTOR <= step <= 0.5 and abs(round(1 / step) * step - 1) < 0.025:
            return round(1 / step)
    except (ValueError, TypeError, ArithmeticError):
        pass
    raise InputError(f"--time_step must be 1/N for a whole N from 2 to {MAX_FACTOR}, such as 0.5 or 0.25, not {text!r}")


def _encoder_options(pairs: list[str]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair[1:]]:
        raise InputError(f"--encoder-option takes KEY=VALUE, not {malformed[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs)


def job_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `interpolate_video`."""
    given = vars(arguments)
    keywords = {name: given[name] for name in (*Options.__annotations__, "weights", "device", "ray") if name in given}
    return keywords | {
        "factor": _either(arguments.factor, "--factor", _factor_of_time_step(arguments.time_step), "--time_step"),
        "model": _either(arguments.model, "--model", _MODEL_OF_NET_NAME.get(arguments.netName), "--netName") or "fast",
        "encoder_options": _encoder_options(arguments.encoder_option),
    }


def run(arguments: argparse.Namespace) -> int:
    keywords = job_keywords(arguments)
    if not arguments.ray:
        head_start.start(arguments.device, keywords["model"])
    # Imported here, so that --help does not wait for PyAV.
    from dain.jobs.batch import interpolate_videos
    from dain.jobs.handle import start_job
    from dain.jobs.planning.inputs import find_inputs
    from dain.jobs.results import REPORT_VERSION
    from dain.jobs.single import interpolate_video

    inputs = _either(arguments.inputs or None, "INPUT", arguments.frame_input_dir, "--frame_input_dir") or []
    frame_folder = arguments.frame_output_dir and f"{arguments.frame_output_dir}/"
    output = _either(arguments.output, "-o", frame_folder, "--frame_output_dir")
    if output == "-" and arguments.json:
        raise InputError("--json and `-o -` both need standard output")
    if find_inputs(inputs).kind == "batch":
        with shown_notices(), start_job(interpolate_videos, inputs, output, **keywords) as batch:
            items = follow(batch)
        print_table(items)
        report = {"version": REPORT_VERSION, "items": [item.to_json() for item in items]}
        errors = [item.error for item in items if item.error]
        status = 0 if not errors else BAD_INPUT if all(isinstance(error, InputError) for error in errors) else FAILURE
    else:
        with shown_notices(), start_job(interpolate_video, inputs, output, **keywords) as job:
            result = follow(job)
        print_summary(result)
        report, status = result.to_json(), 0
    if arguments.json:
        sys.stdout.write(json.dumps(report, indent=2) + "\n")
    return status

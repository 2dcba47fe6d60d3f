"""Write a model as an ONNX file."""

import argparse
import re
from pathlib import Path

from dain.export import export_onnx
from dain.loading import MODEL_NAMES


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([0-9]{1,9})[xX]([0-9]{1,9})", text)):
        raise argparse.ArgumentTypeError(f"must look like 1920x1080, not {text!r}")
    return int(sides[1]), int(sides[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", type=Path, metavar="OUT.onnx")
    add("--model", default="fast", choices=MODEL_NAMES, metavar="NAME", help="fast (default) or fine")
    add("--weights", type=Path, metavar="FILE", help="from `dain train` (default: the shipped ones)")
    add("--size", type=_size, metavar="WxH", help="for frames of this size only, which runs faster (default: any size)")
    add("--precision", default="float32", choices=("float32", "float16"), help="of the convolutions (float32)")
    add("--single-input", action="store_true", help="take both frames and t as one tensor, as vs-mlrt gives them")
    add("--overwrite", action="store_true", help="replace an existing file")


def run(arguments: argparse.Namespace) -> int:
    export_onnx(**vars(arguments))
    print(f"wrote {arguments.output}")
    return 0

"""`dain app`."""

import argparse
import sys

from dain.app.desktop import data_folder
from dain.app.form import Form
from dain.app.server import serve
from dain.errors import InputError

from . import Parser, interpolate, main, say

_PORTS = range(65536)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, metavar="N", help="listen on this port of 127.0.0.1 (default: a free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")


def run(arguments: argparse.Namespace) -> int:
    if arguments.port is not None and arguments.port not in _PORTS:
        raise InputError(f"--port must be from 0 to {_PORTS[-1]}, not {arguments.port}")
    serve(job_form(), arguments.port, arguments.browser, lambda text: say("app", text))
    return 0


def job_form() -> Form:
    interpolate.add_arguments(parser := Parser(prog="dain interpolate"))
    return Form(parser, interpolate.job_keywords)


def launch() -> int:
    """The program `dain-app`. On Windows it has no console, so what it would print goes to a file."""
    if sys.stdout is None or sys.stderr is None:
        data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        sys.stdout = sys.stderr = (data_folder() / "app.log").open("a", buffering=1, encoding="utf-8")
    return main(["app", *sys.argv[1:]])

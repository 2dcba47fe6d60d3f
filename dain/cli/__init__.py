"""The command line. Each subcommand is a module here with `add_arguments(parser)` and `run(arguments) -> int`."""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from dain import __version__
from dain.errors import DainError, InputError, one_line

COMMANDS = {
    "app": "open the app in a browser: drop a clip, look, and press one button",
    "interpolate": "raise the frame rate of videos or images, or slow them down",
    "train": "train or fine-tune a model",
    "evaluate": "score a model on frame triplets",
    "compare": "make a web page that plays a clip beside its result",
    "export": "write a model as an ONNX file, for other runtimes",
    "doctor": "say which kernels run here, and why",
}
FAILURE, BAD_INPUT, INTERRUPTED, TERMINATED = 1, 2, 130, 143


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _Terminated(BaseException):
    """SIGTERM, as an exception, so that it cleans up as Ctrl-C does."""


def say(kind: str, message: object) -> None:
    """Writes one line to standard error, above the progress bar if there is one."""
    from tqdm import tqdm

    with contextlib.suppress(OSError):
        tqdm.write(f"dain: {kind}: {one_line(message)}", file=sys.stderr)


def _lacks_command(argv: Sequence[str]) -> bool:
    """As `dain clip.mp4` does. A plain word that names no file or folder is more likely a mistyped command."""
    if not argv or argv[0] in (*COMMANDS, "-h", "--help", "--version"):
        return False
    return os.path.exists(argv[0]) or not re.fullmatch(r"[A-Za-z]+", argv[0])


def _run(argv: Sequence[str]) -> int:
    argv = ["interpolate", *argv] if _lacks_command(argv) else argv
    epilog = "`dain clip.mp4` is short for `dain interpolate clip.mp4`."
    parser = Parser(prog="dain", description="Video frame interpolation.", epilog=epilog)
    parser.add_argument("--version", action="version", version=f"dain {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: subparsers.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv)
        parser.error("the command must come first")
    # Only the chosen module is imported, so that no command pays for another's libraries.
    command = importlib.import_module(f"{__name__}.{argv[0]}")
    command.add_arguments(parsers[argv[0]])
    arguments = parsers[argv[0]].parse_intermixed_args(argv[1:])
    status = command.run(arguments)
    sys.stdout.flush()
    return status


@contextlib.contextmanager
def _sigterm_raises() -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _expected_failures() -> tuple[type[BaseException], ...]:
    """The errors to report in one line, with no traceback. A library's errors are included once it is imported."""
    optional = [("dain_ops.runtime.errors", "KernelError"), ("torch", "OutOfMemoryError")]
    loaded = [getattr(sys.modules[module], name) for module, name in optional if module in sys.modules]
    return (DainError, OSError, MemoryError, *loaded)


def _stopped(cause: str, status: int) -> int:
    """A cancelled job has freed its output, but its thread may be in a long call. The process does not wait for it."""
    from dain.jobs.handle import has_live_threads

    def leave() -> None:
        if has_live_threads():
            os._exit(status)

    say("stopped", cause)
    atexit.register(leave)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns 0 on success, 2 for bad usage or input, 130 on Ctrl-C and 1 for other failures."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # On Windows a pipe takes a code page, and names may not fit.
    atexit.register(gc.freeze)  # Or Python searches all of torch's objects for garbage as it exits, several times.
    with warnings.catch_warnings(), _sigterm_raises():
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            return _run(sys.argv[1:] if argv is None else list(argv))
        except SystemExit as request:  # --help and --version
            return int(request.code or 0)
        except KeyboardInterrupt:
            return _stopped("interrupted", INTERRUPTED)
        except _Terminated:
            return _stopped("terminated", TERMINATED)
        except BrokenPipeError:
            # Python flushes standard output as it exits, and would complain a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            say("error", "the program reading the output closed the pipe")
            return FAILURE
        except _expected_failures() as error:
            say("error", str(error) or "out of memory")
            return BAD_INPUT if isinstance(error, InputError) else FAILURE

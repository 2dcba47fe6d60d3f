"""The rows of the command line and the app, which are processes of their own. Both double a video into an MP4."""

import functools
import os
import subprocess
import sys

from tests.app.app_harness import ROOT, App

from .bench import Bench
from .clips import LAP
from .costs import Case, Row
from .jobs import doubling_parts


def _command_line(bench: Bench, count: int) -> Case:
    command = [sys.executable, "-m", "dain", bench.clips.video(count), "-o", bench.empty_folder() / "out.mp4"]
    command += ["--device", str(bench.device), "--model", bench.model_name]
    run = functools.partial(subprocess.run, command, cwd=ROOT, check=True, stderr=subprocess.DEVNULL)
    return Case(run, lambda: doubling_parts(bench, count))


@functools.cache
def _running_app(bench: Bench) -> App:
    return bench.stack.enter_context(App(bench.folder / "home", environment={"PYTHONPATH": os.pathsep.join(sys.path)}))


def _app(bench: Bench, count: int) -> Case:
    """From adding the clip to the end of its job, through the server's API."""
    app, path = _running_app(bench), bench.clips.video(count)

    def run() -> None:
        app.enqueue(path, format=".mp4", device=str(bench.device), model=bench.model_name)
        assert (job := app.finished_jobs()[-1])["state"] == "done", job["error"]

    return Case(run, lambda: doubling_parts(bench, count))


ROWS = [Row("command line", _command_line, 2 * LAP), Row("app", _app, LAP, warms_up=True)]

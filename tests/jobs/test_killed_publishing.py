"""Real kills while images move into a folder that exists."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dain.jobs.folder.moving import is_half_published
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import interpolate, write_clip
from tests.video.test_output_safety import ROOT, contents, fill, numbered

# It kills itself, with its process group if it leads one, before the rename that has the given number.
DIES = """
import itertools, os, signal, sys
replace, count = os.replace, itertools.count(1)
def replace_or_die(source, target):
    if str(source).endswith(".png") and next(count) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGTERM) if os.name == "nt" else os.killpg(0, signal.SIGKILL)
    replace(source, target)
os.replace = replace_or_die
"""
PUBLISHES = """
from pathlib import Path
from dain.jobs.planning.destination import find_destination
from dain.jobs.folder.ownership import Ownership
from dain.jobs.folder.publishing import Publisher
from dain.jobs.planning.inputs import find_inputs
from dain.notices import Notices
from dain.options import Settings
import filelock
destination = find_destination("./", find_inputs("../in.mp4"), Settings())
with filelock.FileLock(destination.work_folder / "lock"):
    Publisher(Ownership(destination, [], True), destination.work_folder).publish(Notices())
"""


def run_until_killed(program, moment, folder):
    """The watchdog shares standard error, so this returns when the watchdog has ended too."""
    run = subprocess.run(
        [sys.executable, "-c", DIES + program, str(moment)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert run.returncode in (-9, 15) and b"Traceback" not in run.stderr, run.stderr


def shown(folder):
    return {name: content for name, content in contents(folder).items() if ".dain-job" not in name}


@pytest.mark.slow
def test_a_killed_run_leaves_the_folder_as_it_was_and_the_same_command_finishes(tmp_path):
    source, out = write_clip(tmp_path / "in.mp4", pan(3, 16, 16)), tmp_path / "Zoë's frames"
    fill(out, ["holiday.png", "notes/day one.txt", "filelock.py", *numbered(8)])
    before, status = contents(out), out.stat()
    whole_run = 'sys.path.remove("")\nfrom tests.video.clips import interpolate\n'
    run_until_killed(whole_run + 'interpolate("../in.mp4", "./", factor=8, overwrite=True)', 20, out)
    assert shown(out) == before
    for moment in (1, 5, 9, 32):  # Before any, among the old ones, before the first new one, and before the last.
        run_until_killed('sys.path.remove("")' + PUBLISHES, moment, out)
        assert shown(out) == before and not is_half_published(out / "000000.png.dain-job")

    model = CrossFade()
    interpolate(source, out, factor=8, overwrite=True, model=model)
    assert not model.calls and os.path.samestat(status, out.stat())
    assert contents(out) == before | contents(interpolate(source, tmp_path / "whole", factor=8).output)


def test_images_arrive_with_a_notice_where_no_watchdog_can_start(tmp_path, monkeypatch):
    source = write_clip(tmp_path / "in.mp4", pan(2, 16, 16))
    for name, python in (("usual", sys.executable), ("embedded", str(tmp_path / "missing"))):
        monkeypatch.setattr(sys, "executable", python)
        (tmp_path / name).mkdir()
        result = interpolate(source, tmp_path / name)
        assert sorted(contents(Path(result.output))) == numbered(4)
        assert ("a second Python" in " ".join(result.notices)) == (name == "embedded")

"""What release 0.2 stored opens, and its jobs finish. write_0_2_files.py made the files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import dain
from dain.cli import main
from tests.compatibility.test_release_0_1 import assert_holds
from tests.pipeline.doubles import CrossFade, psnr
from tests.video.clips import interpolate, read_clip
from tests.video.test_output_safety import contents

STORED = Path(__file__).parent / "written_by_0_2"
JOBS = json.loads((STORED / "jobs.json").read_text())
# Release 0.2 took dark lines for fields, and showed a frame of 10 ms for 10 ms, where browsers take 100.
MISREAD = ("scanlines.mkv", "scanlines.mp4", "quick.mkv")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Git keeps no modification times, and finished.json goes by them."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run"))
    monkeypatch.chdir(tmp_path)
    os.utime("in.mp4", ns=(10**18, 10**18))
    for record in Path().glob("*/finished.json"):
        for name, (_, modified) in json.loads(record.read_text())["files"].items():
            os.utime(next(record.parent.rglob(name)), ns=(modified, modified))


def run(name, output=None, **changes):
    source, options = (JOBS["unfinished"] | JOBS["finished"])[name]
    return interpolate(source, output or name, **options | {"device": "cpu"} | changes)


def read(path):
    return read_clip(path / "%06d.png" if path.is_dir() else path)


@pytest.mark.parametrize("name", sorted(JOBS["unfinished"].keys() - {*MISREAD, "master.mkv"}))
def test_a_job_keeps_its_segments_and_finishes(name):
    result, fresh = run(name), run(name, f"fresh-{name}", segment_seconds=0.1)
    made, expected = read(result.output), read(fresh.output)
    assert (result.segments_resumed, made.times, made.end) == (2, expected.times, expected.end)
    assert psnr(made.samples, expected.samples) > 33
    assert set(fresh.notices) == {notice for notice in result.notices if "that release's weights" not in notice}
    assert not Path(f"{name}.dain-job").exists()


def test_a_migrated_job_can_be_stopped_and_resumed_again():
    def stop(_):
        if Path("fields.mkv.dain-job/000002.segment").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("fields.mkv", progress=stop)
    assert json.loads(Path("fields.mkv.dain-job/job.json").read_text())["version"] == 3
    assert run("fields.mkv").segments_resumed == 3


@pytest.mark.parametrize("name", MISREAD)
def test_segments_with_wrong_pictures_or_times_are_made_again(name):
    result = run(name)
    assert result.segments_resumed == 0 and "making 2 of the finished segments again" in "".join(result.notices)
    made, expected = read_clip(name), read_clip(run(name, f"fresh-{name}").output)
    assert made.times == expected.times and np.array_equal(made.samples, expected.samples)


def test_a_job_goes_on_in_the_codec_that_was_the_default():
    result = run("master.mkv")
    assert (result.codec, result.segments_resumed, len(read_clip("master.mkv").frames)) == ("libx264", 2, 20)


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("fast.mp4", {"model": "fine"}, "model"),
        ("fast.mp4", {"factor": 3}, "frame rate"),
        ("fast.mp4", {"fps": 60}, "frame rate"),
        ("fast.mp4", {"crf": 30}, "encoder"),
        ("fast.mp4", {"start": 0.2}, "part"),
        ("ramped.mkv", {"ramp": "0=1,0.3=0.5"}, "ramp"),
        ("ramped.mkv", {"still_mask": np.ones((24, 32), bool)}, "still mask"),
        ("part.mkv", {"slow": 2}, "frame rate"),
        ("part.mkv", {"end": 0.2}, "part"),
        ("looped.webm", {"loop": False}, "loop"),
        ("rough.mp4", {"crf": None}, "encoder"),
    ],
)
def test_another_command_is_refused_and_changes_nothing(name, change, named):
    before = contents(Path(f"{name}.dain-job"))
    with pytest.raises(dain.InputError, match=f"holds an unfinished job, but the {named} changed"):
        run(name, **change)
    assert before.items() <= contents(Path(f"{name}.dain-job")).items()


@pytest.mark.parametrize("name", JOBS["finished"])
def test_a_finished_output_is_published_without_rendering(name):
    kept, seen = contents(Path(f"{name}.dain-job")), []
    result = run(name, progress=seen.append)
    published = contents(result.output).values() if result.output.is_dir() else [result.output.read_bytes()]
    assert (seen, len(read(result.output).frames)) == ([], result.frames_out)
    assert set(published) <= set(kept.values())


@pytest.mark.parametrize("change", [{"model": "fine"}, {"curves": False}, {"factor": 2}], ids=str)
def test_a_finished_output_does_not_pass_for_another(change):
    seen = []
    assert run("whole.mp4", progress=seen.append, **change).frames_out == len(seen) - 1


def test_a_batch_skips_its_output_unless_that_is_another_part():
    for options, status in (({}, "skipped"), ({"end": 0.2}, "failed")):
        assert dain.interpolate_videos(["in.mp4"], "earlier", model=CrossFade(), **options)[0].status == status


@pytest.mark.parametrize(
    ("name", "arguments", "status"), [("single", ["-o", "done.mp4"], 0), ("batch", ["missing.mp4", "-o", "done/"], 2)]
)
def test_the_json_summary_says_what_it_said(name, arguments, status, capsys):
    assert main(["interpolate", "in.mp4", *arguments, "--json", "--device", "cpu"]) == status
    assert_holds(json.loads(capsys.readouterr().out), json.loads(Path(f"{name}.json").read_text()))

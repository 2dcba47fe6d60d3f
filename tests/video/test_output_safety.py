"""No file that a run did not write is changed, except the named output under --overwrite."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dain import DainError, InputError, interpolate_videos
from dain.cli import main
from dain.jobs.folder import publishing
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import interpolate, names_in, read_clip, write_clip

ROOT = Path(__file__).parents[2]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "in.mp4", 3)
    return tmp_path


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"the user's {name}")


def numbered(count):
    return [f"{number:06}.png" for number in range(1, count + 1)]


class Stopped(BaseException):
    pass


@contextlib.contextmanager
def stopped_at(moment, killed):
    """Stops a run before that many changes to names on the disk. A killed one makes no more, and has no watchdog."""
    count = 0

    def counted(function):
        def change(*arguments, **keywords):
            nonlocal count
            count += 1
            if count == moment or (killed and count > moment):
                raise Stopped
            return function(*arguments, **keywords)

        return change

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Stopped):
        for name in ("replace", "rename", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, counted(getattr(os, name)))
        patch.setattr(publishing, "watched", lambda *_: contextlib.nullcontext())
        yield


@pytest.mark.parametrize("overwrite", [False, True])
def test_photos_that_only_look_like_frames_stay(overwrite, folder):
    photos = ["7.png", "20240517.png", "240517.png", "000000.png", "0000002.png", "000008.png", "000001.jpg"]
    fill(folder / "photos", photos)
    before = contents(folder / "photos")
    result = interpolate("in.mp4", "photos/", overwrite=overwrite)
    assert before.items() <= contents(folder / "photos").items()
    assert names_in(folder / "photos") == sorted(photos + numbered(6))
    assert "also holds 000000.png and 5 more" in result.notices[-1]


def test_an_image_in_the_way_is_found_before_the_first_frame(folder):
    fill(folder / "photos", ["5.png"])
    model = CrossFade()
    with pytest.raises(InputError, match=r"5\.png already exists"):
        interpolate("in.mp4", "photos/%d.png", model=model)
    assert (model.calls, names_in(folder / "photos")) == ({}, ["5.png"])


@pytest.mark.parametrize(("stream", "arguments"), [("stdin", "- -o p.mkv --overwrite"), ("stdout", "p.mkv -o -")])
def test_a_redirected_file_is_an_input_too(stream, arguments, folder):
    before = write_clip(folder / "p.mkv").read_bytes()
    with open("p.mkv", "r+b") as file:
        command = [sys.executable, str(ROOT / "interpolate.py"), *arguments.split()]
        run = subprocess.run(command, stderr=subprocess.PIPE, text=True, **{stream: file})
    assert (run.returncode, "never replaced" in run.stderr, Path("p.mkv").read_bytes()) == (2, True, before)


@pytest.mark.posix
@pytest.mark.parametrize(
    "arguments", ["in.mp4 -o loop.mp4", "in.mp4 -o loop.mp4/", "loop.mp4", "in.mp4 -o loop.mp4/a.mp4"]
)
def test_a_loop_of_links_is_one_line(arguments, folder, capsys):
    Path("loop.mp4").symlink_to("loop.mp4")
    assert main(["interpolate", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "symbolic links" in line


@pytest.mark.parametrize("killed", [False, True], ids=["ctrl-c", "power cut"])
@pytest.mark.parametrize("earlier", [0, 4])
def test_images_arrive_all_or_none_at_whatever_moment_the_run_stops(earlier, killed, folder):
    options = {"end_frame": 1, "overwrite": earlier > 0}
    new = contents(interpolate("in.mp4", "whole/", **options).output)
    for moment in range(1, 100):
        out = folder / f"out{moment}"
        fill(out, ["holiday.png", *numbered(earlier)])
        old, result = contents(out), None
        done = new | {"holiday.png": old["holiday.png"]}
        with stopped_at(moment, killed):
            result = interpolate("in.mp4", out, **options)
        if result:
            break
        shown = {name: content for name, content in contents(out).items() if "dain-job" not in name}
        assert shown in (old, done) or (killed and "000001.png" not in shown)
        if shown != done:
            model = CrossFade()
            interpolate("in.mp4", out, model=model, **options)
            assert contents(out) == done
    assert moment > 8 + earlier


def test_a_run_that_follows_a_power_cut_first_puts_the_old_images_back(folder):
    fill(folder / "out", numbered(8))
    before = contents(folder / "out")
    for moment in range(1, 100):
        with stopped_at(moment, killed=True):
            interpolate("in.mp4", "out", overwrite=True)
        if Path("out/000005.png").exists() and not Path("out/000008.png").exists():
            break
    with pytest.raises(InputError, match="already exists"):
        interpolate("in.mp4", "out", factor=3)
    assert before.items() <= contents(folder / "out").items()


def test_finished_work_outlives_a_file_that_takes_its_name(folder):
    with pytest.raises(DainError, match=r"kept as .*finished\.mp4"):
        interpolate("in.mp4", "out.mp4", progress=lambda _: Path("out.mp4").write_bytes(b"mine"))
    model = CrossFade()
    interpolate("in.mp4", "out.mp4", overwrite=True, model=model)
    assert (len(read_clip("out.mp4").frames), model.calls, names_in(folder)) == (6, {}, ["in.mp4", "out.mp4"])


@pytest.mark.parametrize("output", ["out.mp4", "out"])
@pytest.mark.parametrize("frames_done", [2, 6])
@pytest.mark.posix
def test_a_run_whose_folder_is_deleted_leaves_the_next_runs_files_alone(frames_done, output, folder):
    work = folder / f"{output}.dain-job"

    def start_again(progress):
        if progress.frames_done == frames_done:
            shutil.rmtree(work)
            fill(work, ["lock", "job.json", "output.partial"])

    with pytest.raises(DainError, match="was deleted while the job ran"):
        interpolate("in.mp4", output, progress=start_again)
    assert names_in(folder) == ["in.mp4", work.name]
    assert contents(work) == {name: f"the user's {name}".encode() for name in ("lock", "job.json", "output.partial")}


def test_a_damaged_record_advises_only_what_works(folder):
    with pytest.raises(ZeroDivisionError):
        interpolate("in.mp4", "out.mp4", segment_seconds=0.04, progress=lambda step: 1 / (step.frames_done - 5))
    Path("out.mp4.dain-job/job.json").write_text("{")
    with pytest.raises(InputError, match=r"damaged; pass --overwrite to start again$"):
        interpolate("in.mp4", "out.mp4", segment_seconds=0.04)
    assert interpolate("in.mp4", "out.mp4", segment_seconds=0.04, overwrite=True).frames_out == 6


def batch(inputs, output=None, **options):
    items = interpolate_videos(inputs, output, model=CrossFade(), **options)
    return [(item.input.name, item.status, item.output.name) for item in items]


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_input_named_like_an_output_is_not_replaced_and_has_its_row(overwrite, folder):
    before = write_clip(folder / "in.2x.mp4", pan(2, seed=1)).read_bytes()
    rows = batch(["in.mp4", "in.2x.mp4"], overwrite=overwrite)
    assert rows == [("in.mp4", "failed", "in.2x.mp4"), ("in.2x.mp4", "done", "in.2x.2x.mp4")]
    batch(folder, overwrite=True)
    assert Path("in.2x.mp4").read_bytes() == before


@pytest.mark.parametrize("listed", [False, True], ids=["folder", "shell"])
def test_a_batch_passes_over_its_earlier_outputs(listed, folder):
    write_clip(folder / "a.avi", 2, "mpeg4")
    for options in ({}, {"fps": 60}, {"slow": 2}, {}):
        rows = batch(names_in(folder) if listed else folder, **options)
    assert {status for _, status, _ in rows} == {"skipped"}
    labels = ("2x", "60fps", "slow2")
    assert set(names_in(folder)) == {
        "a.avi",
        "in.mp4",
        *(f"a.{x}.mkv" for x in labels),
        *(f"in.{x}.mp4" for x in labels),
    }


def test_a_batchs_names_stay_when_files_come_and_go(folder):
    write_clip(folder / "a.ts", 2)
    assert batch("a.*", "out") == [("a.ts", "done", "a.2x.mkv")]
    write_clip(folder / "a.avi", 3, "mpeg4")
    assert batch("a.*", "out") == [("a.avi", "done", "a.avi.2x.mkv"), ("a.ts", "skipped", "a.2x.mkv")]
    Path("a.ts").unlink()
    assert batch("a.*", "out") == [("a.avi", "skipped", "a.avi.2x.mkv")]


VIDEOS = ["a.mp4", "a.2x.mp4", "d/a.mkv", "d/a.2x.mkv", "o.mp4.dain-job/finished.mp4"]
NEIGHBOURS = [
    *("o.mp4", "o.mp4.partial", "o.mp4.dain-job/notes.partial", "o.mp4.dain-job/1.segment", "a.2x.2x.mp4"),
    *(f"d/{name}.png" for name in ("000001", "000002", "000005", "000006", "1", "7", "20240517", "0000001")),
]
LINKS = {"link.mp4": "a.mp4", "d/000003.png": "../a.mp4", "e": "d", "x.mp4.dain-job": "d"}
OUTPUTS = [None, "o.mp4", "x.mp4", "a.mp4", "link.mp4", "hard.mp4", "d/../a.2x.mp4", "d/", "e/", "d/%d.png", "new/"]


@pytest.mark.posix
@settings(max_examples=int(os.environ.get("DAIN_PATH_CASES", "120")), deadline=None, derandomize=True)
@given(
    inputs=st.lists(st.sampled_from([*VIDEOS, "link.mp4", "d/*.mkv"]), min_size=1, max_size=2, unique=True),
    output=st.sampled_from(OUTPUTS),
    neighbours=st.sets(st.sampled_from(NEIGHBOURS + list(LINKS))),
    overwrite=st.booleans(),
    stops=st.lists(st.tuples(st.integers(1, 24), st.booleans()), max_size=2),
)
def test_no_run_changes_a_file_that_is_not_its_named_output(inputs, output, neighbours, overwrite, stops):
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        folder = Path(name).resolve()
        Path("d").mkdir()
        fill(folder, neighbours - set(LINKS))
        for seed, video in enumerate(VIDEOS):
            if "job" not in video or video in inputs:
                Path(video).parent.mkdir(exist_ok=True)
                write_clip(video, pan(2, 16, 16, seed=seed))
        os.link("a.mp4", "hard.mp4")
        for link in neighbours & set(LINKS):
            Path(link).symlink_to(LINKS[link])
        before = contents(folder)
        is_batch = len(inputs) > 1 or "*" in inputs[0]
        for moment, killed in [*stops, (10**9, False)]:
            with stopped_at(moment, killed), contextlib.suppress(DainError):
                if is_batch:
                    batch(inputs, output, overwrite=overwrite)
                else:
                    interpolate(inputs[0], output, overwrite=overwrite)
        after = contents(folder)
        read = {before.get(name) for name in (*inputs, *(VIDEOS[2:4] if "d/*.mkv" in inputs else ()))}
        for name in (name for name in before if after.get(name) != before[name]):
            assert overwrite and before[name] not in read
            assert name in may_be_replaced(inputs, output, is_batch, before)


def may_be_replaced(inputs, output, is_batch, existing):
    if output is None or is_batch:
        place = output and output.replace("e/", "d/")
        sources = map(Path, (name.replace("*", "a") for name in inputs))
        return {os.path.normpath(Path(place or path.parent) / f"{path.stem}.2x{path.suffix}") for path in sources}
    if output == "d/%d.png":
        return {"d/1.png"}
    if output in ("d/", "e/"):  # Four images are written. With no 000004.png, no earlier output went further.
        return {f"d/{name}" for name in numbered(4)}
    target = LINKS.get(output, os.path.normpath(output))
    return {name for name in existing if existing[name] == existing.get(target)}


@pytest.mark.posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_overwriting_keeps_the_permissions(mode, folder):
    fill(folder, ["out.mp4", "images/000001.png"])
    for name in ("out.mp4", "images/000001.png"):
        Path(name).chmod(mode)
    seen = set()
    interpolate("in.mp4", "out.mp4", overwrite=True, progress=lambda _: seen.add(os.stat("out.mp4.dain-job").st_mode))
    interpolate("in.mp4", "images", overwrite=True)
    assert {path.stat().st_mode & 0o777 for path in [Path("out.mp4"), *Path("images").iterdir()]} == {mode}
    assert mode != 0o600 or [folder_mode & 0o777 for folder_mode in seen] == [0o700]

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pytest

from dain import DainError, InputError, load_model
from dain.cli import main, reporting
from dain.jobs import engines
from tests.pipeline.doubles import CrossFade, pan, psnr
from tests.video.clips import (
    add_sound,
    everything,
    interpolate,
    names_in,
    read_clip,
    read_sound,
    sound_packets,
    write_clip,
)

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/bunny.mp4"
COMMAND = [sys.executable, str(ROOT / "interpolate.py"), "--device", "cpu"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "in.mp4", tracks=lambda container: add_sound(container, seconds=1 / 3))
    return tmp_path


def test_the_example_doubles_with_its_sound_and_keeps_its_source_frames(tmp_path):
    result = interpolate(EXAMPLE, tmp_path / "out.mp4")
    before, after = read_clip(EXAMPLE), read_clip(result.output)
    assert (len(after.frames), after.rate, after.end) == (96, 48, before.end)
    assert sound_packets(result.output) == sound_packets(EXAMPLE)
    assert psnr(after.samples[::2], before.samples) > 42


def test_the_summary_and_the_json_tell_what_happened(folder, capsys):
    write_clip(folder / "cut.avi", pan(3, 160, 90) + pan(3, 160, 90, seed=1), "mpeg4", rate=25)
    assert main(["interpolate", "cut.avi", "--json", "--fps", "50"]) == 0
    out, err = capsys.readouterr()
    report = json.loads(out)
    expected = {"version": 1, "output": "cut.50fps.mkv", "frames_in": 6, "frames_out": 12, "cuts": [0.12], "repeats": 0}
    assert expected.items() <= report.items()
    assert "6 frames in at 25 fps, 12 out at 50 fps" in err
    assert "1 cut (0:00:00.120)" in err


def test_the_command_may_be_left_out_but_a_mistyped_one_runs_nothing(folder, capsys):
    assert main(["interpolat", "in.mp4"]) == 2
    assert "invalid choice" in capsys.readouterr().err
    assert main(["in.mp4"]) == main(["--factor", "3", "in.mp4"]) == 0
    assert names_in(folder) == ["in.2x.mp4", "in.3x.mp4", "in.mp4"]


def test_progress_counts_every_frame_and_may_stop_the_job(folder):
    seen = []
    interpolate("in.mp4", "out.mp4", progress=seen.append)
    assert [(step.frames_done, step.frames_total) for step in seen] == [(done, 16) for done in range(17)]
    with pytest.raises(ZeroDivisionError):
        interpolate("in.mp4", "stopped.mp4", progress=lambda step: 1 / (step.frames_done - 5))
    assert names_in(folder) == ["in.mp4", "out.mp4"]


@pytest.mark.parametrize("wait", [0, 1000])
def test_in_a_log_the_bar_ends_its_line_or_never_shows(wait, folder, monkeypatch, capsys):
    monkeypatch.setattr(reporting, "_SECONDS_BEFORE_LOG_LINES", wait)
    assert main(["interpolate", "in.mp4", "--factor", "1", "-o", "frames/"]) == 0
    log = capsys.readouterr().err
    assert ("\nwrote frames" in log, "8/8" in log) == (True, not wait)


BAD_USAGE = {
    "": "name an input",
    "missing.mp4": "missing.mp4: no such file",
    "empty.mp4": "empty.mp4 is empty",
    "text.mp4": "not a video",
    "text.txt": "not a video",
    "sound.m4a": "holds no video",
    "in.mp4 still.png": "cannot mix",
    "still.png": "at least two",
    "in.mp4 -o in.mp4 --overwrite": "never replaced",
    "in.mp4 -o link.mp4 --overwrite": "never replaced",
    "in.mp4 -o text.mp4": "--overwrite replaces it",
    "in.mp4 -o nowhere/out.mp4": "no folder nowhere",
    "in.mp4 -o out.avi": "cannot write .avi",
    "in.mp4 -o out.png": "pattern",
    "in.mp4 -o text.txt/": "not a folder",
    "in.mp4 text.mp4 -o out.mp4": "must be a folder",
    "in.mp4 -o - --json": "standard output",
    **{
        f"in.mp4 --factor {value}": "--factor must be"
        for value in ("0", "-2", "1025", "nan", "two", "1e999999999", "1/0")
    },
    "in.mp4 --factor 64 --slow 64": "at most 1024",
    "in.mp4 --factor 2 --fps 60": "not both",
    "in.mp4 --fps 0": "--fps must be",
    "in.mp4 --fps 50000": "limit is 1024",
    "in.mp4 --factor 100 -o out.mkv": "at most 1000 frames a second",
    "in.mp4 --slow 0": "--slow must be",
    "in.mp4 --start 2 --end 1": "--end must come after",
    "in.mp4 --start soon": "--start must be a time",
    "in.mp4 --input-fps 30": "is for images",
    "in.mp4 --crf 60": "0 to 51",
    "in.mp4 --crf 20 --lossless": "not both",
    "in.mp4 --codec nonsense": "no video encoder",
    "in.mp4 --codec aac": "no video encoder",
    "in.mp4 --codec h264 -o out.webm": "WebM cannot hold",
    "in.mp4 --codec prores --lossless -o out.mov": "no lossless mode",
    "in.mp4 --lossless -o out.gif": "losslessly",
    "in.mp4 --encoder-option preset": "KEY=VALUE",
    "in.mp4 --encoder-option nonsense=1": "no option 'nonsense'",
    "in.mp4 --encoder-option g=nonsense": "nonsense",
    "in.mp4 --encoder-option preset=nonsense": "preset=nonsense",
    "in.mp4 --encoder-option x264-params=nonsense=1": "nonsense",
    "in.mp4 --encoder-option pix_fmt=nonsense": "pix_fmt",
    "in.mp4 --model nonsense": "unknown model",
    "in.mp4 --weights text.txt": "text.txt",
    "in.mp4 --device cuda:99": "cuda:99",
    "in.mp4 --time_step 0.3": "--time_step must be",
    "in.mp4 --time_step 0.5 --factor 2": "not both",
    "in.mp4 --start_frame 0": "from 1",
    "in.mp4 --netName DAIN_slowmotion": "model dain ships without weights",
    "in.mp4 --nonsense": "unrecognized arguments",
}


@pytest.mark.posix
@pytest.mark.parametrize("arguments", BAD_USAGE)
def test_bad_usage_gets_one_line_and_status_2_and_changes_nothing(arguments, folder, capfd):
    (folder / "empty.mp4").touch()
    (folder / "link.mp4").symlink_to("in.mp4")
    for name in ("text.mp4", "text.txt", "still.png"):
        (folder / name).write_text("Some words, and no pictures.\n" * 100)
    with av.open("sound.m4a", "w") as container:
        container.mux(add_sound(container, seconds=0.1))
    before = {name: (folder / name).read_bytes() for name in names_in(folder)}
    assert main(["interpolate", *arguments.split()]) == 2
    out, err = capfd.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert err.startswith("dain: error: ")
    assert BAD_USAGE[arguments] in err
    assert {name: (folder / name).read_bytes() for name in names_in(folder)} == before


def test_a_name_cannot_drive_the_terminal(folder, capsys):
    assert main(["interpolate", "a\x1b[2J\nb.mp4"]) == 2
    assert capsys.readouterr().err == "dain: error: a\\x1b[2J b.mp4: no such file\n"


def test_overwrite_replaces_the_output_only_once_the_new_one_is_whole(folder):
    (folder / "out.mp4").write_bytes(b"old")
    contents = set()
    interpolate("in.mp4", "out.mp4", overwrite=True, progress=lambda _: contents.add((folder / "out.mp4").read_bytes()))
    assert (contents, len(read_clip("out.mp4").frames)) == ({b"old"}, 16)


def test_a_file_that_appears_during_the_job_is_left_alone(folder):
    with pytest.raises(DainError, match="appeared while the job ran"):
        interpolate("in.mp4", "out.mp4", progress=lambda _: (folder / "out.mp4").write_bytes(b"mine"))
    assert (folder / "out.mp4").read_bytes() == b"mine"


def test_the_original_dains_flags_work(folder, monkeypatch):
    asked = []
    monkeypatch.setattr(engines, "get_model", lambda name, _: asked.append(name) or CrossFade())
    interpolate("in.mp4", "frames", factor=1)
    flags = "--netName DAIN --time_step 0.25 --frame_input_dir frames --frame_output_dir out.d"
    assert main(["interpolate", *flags.split(), "--start_frame", "2", "--end_frame", "4"]) == 0
    assert (asked[-1], len(names_in(folder / "out.d"))) == ("dain", 12)
    for made, source in ((1, 2), (9, 4)):
        assert (folder / f"out.d/{made:06}.png").read_bytes() == (folder / f"frames/{source:06}.png").read_bytes()
    part = interpolate("in.mp4", "part.mp4", start_frame=2, end_frame=4, lossless=True).output
    assert np.array_equal(read_clip(part).samples[::2], read_clip("in.mp4").samples[1:4])


def test_a_loaded_model_gives_what_its_name_gives(folder):
    named, loaded = (
        read_clip(interpolate("in.mp4", f"{index}.mkv", model=model, device="cpu", lossless=True).output).samples
        for index, model in enumerate(["fast", load_model("fast")])
    )
    assert np.array_equal(named, loaded)


@pytest.mark.posix
@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "images"])
@pytest.mark.parametrize("segments", [[], ["--segment-seconds", "1"]])
def test_a_full_disk_is_one_line_and_leaves_no_output(output, segments, folder, capsys, monkeypatch):
    monkeypatch.setattr(engines, "get_model", lambda *_: CrossFade())
    write_clip(folder / "in.mp4", 48)
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        status = main(["interpolate", "in.mp4", "-o", output, "--lossless", "--device", "cpu", *segments])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, names_in(folder)) == (1, ["in.mp4"])
    assert capsys.readouterr().err.splitlines()[-1] == f"dain: error: cannot write {output}: File too large"


@contextlib.contextmanager
def without_root():
    """Root may write anywhere."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.posix
def test_an_unwritable_folder_is_refused(monkeypatch, capsys):
    # Not under tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        monkeypatch.chdir(name)
        write_clip(Path("in.mp4"))
        Path("locked").mkdir(mode=0o555)
        monkeypatch.setattr(engines, "get_model", lambda *_: CrossFade())
        interpolate("in.mp4", "imports.mp4")  # The other user may not be allowed to read the libraries.
        with without_root():
            status = main(["interpolate", "in.mp4", "-o", "locked/out.mp4"])
    assert (status, capsys.readouterr().err) == (2, "dain: error: cannot write locked/out.mp4: Permission denied\n")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "codec"), [("in.y4m", "rawvideo"), ("in.mkv", "libx264")])
def test_pipes_go_in_and_out(name, codec, folder):
    source = write_clip(folder / name, 12, codec, rate=25, tracks=add_sound if name == "in.mkv" else None)
    run = subprocess.run([*COMMAND, "-", "-o", "-", "--lossless"], input=source.read_bytes(), capture_output=True)
    assert run.returncode == 0, run.stderr
    (output := folder / f"piped{source.suffix}").write_bytes(run.stdout)
    made = read_clip(output)
    assert made.seconds == pytest.approx(np.arange(24) / 50)
    assert np.array_equal(made.samples[::2], read_clip(source).samples)
    if name == "in.mkv":
        assert sound_packets(output) == sound_packets(source)
    else:
        assert run.stdout.startswith(b"YUV4MPEG2 W64 H48 F50:1")


@pytest.mark.posix
@pytest.mark.parametrize(("name", "codec"), [("in.y4m", "rawvideo"), ("in.mkv", "libx264")])
def test_a_pipe_that_breaks_off_is_an_error(name, codec, folder):
    content = write_clip(folder / name, 50, codec, rate=25).read_bytes()
    (folder / "half").write_bytes(content[: len(content) * 6 // 10 - 9])
    os.mkfifo("pipe")
    with subprocess.Popen(["cp", "half", "pipe"]), pytest.raises(InputError, match="truncated or damaged"):
        interpolate("pipe", "out.mp4")
    assert not (folder / "out.mp4").exists()


@pytest.mark.slow
def test_a_closed_pipe_is_one_line(folder):
    arguments = [*COMMAND, str(EXAMPLE), "-o", "-", "--pipe-format", "y4m"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert os.read(run.stdout.fileno(), 9) == b"YUV4MPEG2"
        run.stdout.close()
        assert run.wait(60) == 1
        assert run.stderr.read().splitlines()[-1] == "dain: error: the program reading standard output closed the pipe"


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize("stalled_pipe", [False, True])
def test_ctrl_c_stops_at_once_and_leaves_nothing(stalled_pipe, folder):
    source = write_clip(folder / "in.y4m", 12, "rawvideo")
    arguments = [*COMMAND, *(["-"] if stalled_pipe else [str(EXAMPLE), "--factor", "32"]), "-o", "out.mp4"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        if stalled_pipe:
            os.write(run.stdin.fileno(), source.read_bytes())
        while run.poll() is None and not (folder / "out.mp4.dain-job/output.partial").exists():
            time.sleep(0.05)
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
        err = run.stderr.read().decode()
    assert (err.splitlines()[-1], "Traceback" in err) == ("dain: stopped: interrupted", False)
    assert names_in(folder) == ["in.mp4", "in.y4m"]


@pytest.mark.posix
def test_a_part_of_a_pipe_equals_that_part_of_the_file(folder):
    source = write_clip(folder / "in.mkv", 25, rate=25, tracks=everything)
    options = {"start": 0.3, "end": 0.7, "fps": 60, "lossless": True}
    os.mkfifo("pipe")
    with subprocess.Popen(["cp", source, "pipe"]):
        piped = interpolate("pipe", "piped.mkv", **options)
    made, expected = read_clip(piped.output), read_clip(interpolate(source, "out.mkv", **options).output)
    assert (made.times, piped.notices) == (expected.times, ())
    assert np.array_equal(made.samples, expected.samples)
    assert read_sound("piped.mkv").onset == read_sound("out.mkv").onset

import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from dain import DainError, InputError, load_model
from dain.cli import main
from dain.media.write.video.codecs import encoder_options
from tests.jobs.stories import OPEN_GOPS, assert_same_video, cartoon, film, sound, varying
from tests.pipeline.doubles import CrossFade, Curved, DiesOnce, pan, psnr
from tests.video.clips import add_sound, interpolate, names_in, read_clip, write_clip

ROOT = Path(__file__).parents[2]
SEGMENTS = {"segment_seconds": "0.5005"}
SOURCES = {
    "film.mp4": film,
    "film.mkv": film,
    "film.ts": film,
    "varying.mkv": varying,
    "hevc.mp4": lambda path: write_clip(
        path, cartoon(), "libx265", options={"x265-params": "log-level=none:keyint=9:open-gop=1"}, tracks=sound
    ),
    "mpeg2.ts": lambda path: write_clip(path, cartoon(), "mpeg2video", options={"bf": "2", "qmax": "2"}, tracks=sound),
    "h264.avi": lambda path: write_clip(path, cartoon(), options=OPEN_GOPS, tracks=lambda c: add_sound(c, "mp3", 2)),
    "interlaced.mkv": lambda path: write_clip(
        path, pan(48, 96, 64), options={"x264-params": "tff=1:keyint=7"}, tracks=sound
    ),
}


class Stop(Exception):
    pass


def run_until(segments, source, output, **options):
    """Runs the job until it has finished that many segments."""

    def stop(_):
        if len(list(Path(f"{output}.dain-job").glob("*.segment"))) >= segments:
            raise Stop

    with pytest.raises(Stop):
        interpolate(source, output, progress=stop, **options)


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("timing", [{"dedup": True}, {"fps": 60, "dedup": True}, {"factor": 3, "start": 0.3}], ids=str)
def test_a_job_resumed_at_every_edge_equals_an_unbroken_one(name, timing, tmp_path):
    source, options = SOURCES[name](tmp_path / name), {"lossless": True, "model": Curved(), **timing}
    unbroken = interpolate(source, tmp_path / "unbroken.mp4", **options)
    for finished in (1, 2, 3):
        run_until(finished, source, tmp_path / "out.mp4", **options, **SEGMENTS)
    resumed = interpolate(source, tmp_path / "out.mp4", **options, **SEGMENTS)
    assert (unbroken.segments, resumed.segments_resumed >= 3) == (1, True)
    assert_same_video(resumed.output, unbroken.output)
    for count in ("frames_in", "frames_out", "frames_generated", "cuts", "repeats", "notices"):
        assert getattr(resumed, count) == getattr(unbroken, count)
    assert names_in(tmp_path) == sorted([name, "out.mp4", "unbroken.mp4"])


def test_the_story_has_its_cut_on_an_edge_and_repeats_to_replace(tmp_path):
    for source in (film(tmp_path / "film.mp4"), varying(tmp_path / "varying.mp4")):
        result = interpolate(source, None, dedup=True, **SEGMENTS)
        assert (result.cuts, result.repeats >= 8, result.segments >= 4) == ((1.001,), True, True)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("seconds", [0.04, 0.1, 0.7])
def test_segments_with_reordered_frames_join(seconds, suffix, tmp_path):
    source = film(tmp_path / "in.mp4")
    whole, joined = (
        read_clip(interpolate(source, tmp_path / f"{length}.{suffix}", segment_seconds=length).output)
        for length in (None, seconds)
    )
    assert (joined.times, joined.end) == (whole.times, whole.end)
    assert psnr(joined.samples, whole.samples) > 36


def test_a_resume_computes_only_what_is_missing(tmp_path):
    source, output, model = write_clip(tmp_path / "in.mp4", 48), tmp_path / "out.mp4", CrossFade()
    run_until(3, source, output, segment_seconds=0.5)
    seen = []
    result = interpolate(source, output, model=model, segment_seconds=0.5, progress=seen.append)
    assert (result.segments_resumed, model.calls["render"], seen[0].frames_done) == (3, 11, 72)


def test_a_long_job_is_segmented_unasked_but_a_gif_never_is(tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(40, 16, 16), rate=1)
    assert interpolate(source, tmp_path / "out.mp4", factor=100).segments == 2
    assert interpolate(source, tmp_path / "out.gif", segment_seconds=5).segments == 1


def other_weights():
    model = CrossFade()
    model.gain.data += 0.5
    return model


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"factor": 3}, "frame rate"),
        ({"crf": 30}, "encoder"),
        ({"dedup": True}, "dedup"),
        ({"cuts": False}, "cuts"),
        ({"curves": False}, "curves"),
        ({"scale": 1}, "scale"),
        ({"end": 1.5}, "part"),
        ({"model": other_weights()}, "model"),
        ({}, "input"),
    ],
)
def test_a_changed_job_is_never_mixed_in(change, named, tmp_path):
    source, output = film(tmp_path / "in.mp4"), tmp_path / "out.mp4"
    run_until(2, source, output, **SEGMENTS)
    if not change:
        write_clip(source, cartoon()[::-1], rate=read_clip(source).rate, options=OPEN_GOPS, tracks=sound)
    with pytest.raises(InputError, match=f"unfinished job, but the {named} "):
        interpolate(source, output, **change, **SEGMENTS)
    assert len(list(tmp_path.glob("*/*.segment"))) == 2
    result = interpolate(source, output, overwrite=True, **change, **SEGMENTS)
    assert (result.segments_resumed, "discarded an unfinished job" in result.notices[0]) == (0, True)


@pytest.mark.parametrize("name", ["fast", "fine", "splat"])
def test_a_job_outlives_new_weights_for_its_shipped_model(name, tmp_path, monkeypatch):
    source, output = film(tmp_path / "in.mp4"), tmp_path / "out.mp4"
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("dain.jobs.planning.identity.shipped_name", lambda _: name)
        earlier_release.setattr("dain.jobs.resuming.__version__", "0.0.1")
        run_until(2, source, output, **SEGMENTS)
    with pytest.raises(InputError, match="but the model changed"):
        interpolate(source, output, model="fast" if name == "fine" else "fine", **SEGMENTS)
    run_until(3, source, output, model=load_model(name), **SEGMENTS)
    result = interpolate(source, output, model=name, **SEGMENTS)
    assert result.segments_resumed == 3 and "earlier release" in result.notices[0]
    assert read_clip(output).times == read_clip(interpolate(source, tmp_path / "unbroken.mp4").output).times


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_job_begun_without_the_bias_against_b_frames_is_finished(suffix, tmp_path, monkeypatch):
    def unbiased(*arguments):
        options = encoder_options(*arguments)
        del options["b-bias"]
        return options

    source, output = film(tmp_path / "in.mp4"), tmp_path / f"out{suffix}"
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("dain.media.write.video.codecs.encoder_options", unbiased)
        run_until(2, source, output, **SEGMENTS)
    for change in ({"crf": 30}, {"encoder_options": {"b-bias": "40"}}):
        with pytest.raises(InputError, match="but the encoder changed"):
            interpolate(source, output, **change, **SEGMENTS)
    run_until(3, source, output, **SEGMENTS)
    assert interpolate(source, output, **SEGMENTS).segments_resumed == 3
    resumed, unbroken = read_clip(output), read_clip(interpolate(source, tmp_path / f"unbroken{suffix}").output)
    assert resumed.times == unbroken.times
    assert min(map(psnr, resumed.arrays(), unbroken.arrays())) > 35


@pytest.mark.parametrize("record", ["", "[]", '{"version": 1, "job": 3}', json.dumps({"version": 3}), '{"version": 4}'])
def test_an_unreadable_record_is_refused(record, tmp_path):
    source, output = film(tmp_path / "in.mp4"), tmp_path / "out.mp4"
    run_until(1, source, output, **SEGMENTS)
    (tmp_path / "out.mp4.dain-job/job.json").write_text(record)
    with pytest.raises(InputError, match="its record"):
        interpolate(source, output, **SEGMENTS)


def test_segments_torn_by_a_power_cut_are_done_again(tmp_path):
    source, output, options = (
        film(tmp_path / "in.mp4"),
        tmp_path / "out.mkv",
        {"lossless": True, "segment_seconds": 0.3},
    )
    run_until(5, source, output, **options)
    files = sorted(tmp_path.glob("*/*.segment"))
    files[0].write_bytes(b"")
    files[1].write_bytes(files[1].read_bytes()[:-20])
    files[3].write_bytes(files[3].read_bytes()[:100] + bytes(50) + files[3].read_bytes()[150:])
    assert interpolate(source, output, **options).segments_resumed == 2
    assert_same_video(output, interpolate(source, tmp_path / "unbroken.mkv", lossless=True).output)


def test_two_runs_cannot_write_one_output(tmp_path):
    source, refusals = write_clip(tmp_path / "in.mp4"), []

    def start_another(progress):
        if progress.frames_done == 3:
            with pytest.raises(DainError, match="another run is writing") as refusal:
                interpolate(source, tmp_path / "out.mp4", overwrite=True, factor=3)
            refusals.append(refusal)

    result = interpolate(source, tmp_path / "out.mp4", progress=start_another)
    assert (len(refusals), len(read_clip(result.output).frames), names_in(tmp_path)) == (1, 16, ["in.mp4", "out.mp4"])


@pytest.mark.slow
@pytest.mark.parametrize(("story", "timing"), [(film, ["--fps", "60"]), (varying, ["--factor", "3"])])
def test_a_job_killed_at_random_moments_equals_an_unbroken_one(story, timing, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    source, output, rng = story(tmp_path / "in.mkv"), tmp_path / "out.mkv", random.Random(0)
    command = [sys.executable, str(ROOT / "interpolate.py"), str(source), "-o", str(output), *timing]
    command += ["--lossless", "--dedup", "--device", "cpu", "--segment-seconds", "0.1001", "--json"]

    def finished():
        return {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("*/*.segment")}

    for _ in range(3):
        before = finished()
        with subprocess.Popen(command) as run:
            while run.poll() is None and len(finished()) == len(before):
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.03))
            run.kill()
        assert (run.returncode, output.exists()) == (1 if sys.platform == "win32" else -signal.SIGKILL, False)
        assert before.items() <= finished().items()
    kept = len(finished())
    assert main(["interpolate", *command[2:]]) == 0
    assert json.loads(capsys.readouterr().out)["segments_resumed"] == kept

    options = {"model": "fast", "device": "cpu", "lossless": True, "dedup": True, timing[0][2:]: timing[1]}
    assert_same_video(output, interpolate(source, tmp_path / "unbroken.mkv", **options).output)
    assert names_in(tmp_path) == ["in.mkv", "out.mkv", "unbroken.mkv"]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_two_workers_on_one_device_equal_one(device, tmp_path):
    source, options = film(tmp_path / "in.mp4"), {"model": "fast", "lossless": True, "fps": 60, "dedup": True}
    result = interpolate(source, tmp_path / "out.mkv", device=f"{device},{device}", **options)
    alone = interpolate(source, tmp_path / "alone.mkv", device=device, **options)
    assert (result.segments, result.device, result.cuts) == (2, f"{device},{device}", alone.cuts)
    if torch.device(device).type == "cpu":
        assert_same_video(result.output, alone.output)
    else:  # A GPU adds up its scatters in any order.
        assert psnr(read_clip(result.output).samples, read_clip(alone.output).samples) > 50


@pytest.mark.slow
def test_a_worker_that_dies_is_a_clear_failure_and_the_job_resumes(tmp_path):
    source, options = film(tmp_path / "in.mp4"), {"model": DiesOnce(tmp_path / "died"), "lossless": True, **SEGMENTS}
    with pytest.raises(DainError, match="a worker process died"):
        interpolate(source, tmp_path / "out.mkv", device="cpu,cpu", **options)
    result = interpolate(source, tmp_path / "out.mkv", **options)
    assert_same_video(result.output, interpolate(source, tmp_path / "unbroken.mkv", lossless=True).output)


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_workers_end_with_their_job(ending, tmp_path):
    command = [sys.executable, str(ROOT / "interpolate.py"), str(film(tmp_path / "in.mp4")), "--factor", "64"]
    command += ["--device", "cpu,cpu", "--segment-seconds", "0.04"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None and not any(tmp_path.glob("*/*.segment")):
            time.sleep(0.01)
        run.send_signal(signal.Signals[ending])
        # The workers share this pipe, so it closes only when they are gone too.
        messages = run.communicate(timeout=20)[1]
    if ending == "SIGINT":
        assert (run.returncode, "Traceback" in messages) == (130, False)
    assert 0 < len(list(tmp_path.glob("*/*.segment"))) < 10

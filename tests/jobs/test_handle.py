import threading
from pathlib import Path

import pytest

import dain
from dain.jobs import engines, running
from dain.jobs.folder.publishing import Publisher
from dain.jobs.folder.segments import SegmentFolder
from dain.jobs.monitor import TimeLeft
from dain.jobs.planning import plan
from dain.media.read.video.frame_times import FrameTimes
from tests.jobs.stories import assert_cancels_and_resumes
from tests.pipeline.doubles import CrossFade
from tests.video.clips import interpolate, names_in, read_clip, write_clip

PATIENCE = 60  # Seconds. Only a test that fails waits this long.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip("in.mp4", 12)


def start(output="out.mp4", **options):
    return dain.start_job(dain.interpolate_video, "in.mp4", output, **{"model": CrossFade(), **options})


class Gate:
    """Holds up the first call of a function, as a call that nothing can interrupt would."""

    def __init__(self, monkeypatch, owner, name):
        self.reached, self.opened, self.calls = threading.Event(), threading.Event(), 0
        function = getattr(owner, name)

        def held(*arguments, **keywords):
            self.calls += 1
            if not self.reached.is_set():
                self.reached.set()
                assert self.opened.wait(PATIENCE)
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, held)

    def open_for(self, job):
        self.opened.set()
        job._thread.join(PATIENCE)


def test_a_job_reports_notices_as_they_come_and_then_its_result(monkeypatch):
    gate = Gate(monkeypatch, CrossFade, "render")
    with start("images") as job:
        events = job.events()
        notice = next(event for event in events if isinstance(event, dain.Notice))
        assert (job.status, job.wait(0), job.notices, notice.input) == ("running", False, [notice], "in.mp4")
        gate.opened.set()
        last = list(events)[-1]
    assert (job.status, job.cancel(), job.result().notices) == ("done", False, (notice.text,))
    assert (last.phase, last.frames_done, last.frames_total) == ("publishing", 24, 24)


def test_a_failure_is_raised_by_result():
    job = start(factor=0)
    with pytest.raises(dain.InputError, match="--factor"):
        job.result(PATIENCE)
    assert (job.status, job.cancel()) == ("failed", False)


@pytest.mark.parametrize(
    ("phase", "owner", "name", "segments_kept"),
    [
        ("scanning", plan, "open_source", 0),
        ("loading", engines, "get_model", 0),
        ("rendering", CrossFade, "render", 0),
        ("joining", SegmentFolder, "joined", 2),
        ("checking", running, "check_output", 2),
    ],
)
def test_a_stuck_job_is_cancelled_and_leaves_the_next_run_alone(phase, owner, name, segments_kept, monkeypatch):
    gate = Gate(monkeypatch, owner, name)
    job = start(segment_seconds=0.25)
    assert gate.reached.wait(PATIENCE)
    assert (job.progress.phase, job.cancel(), job.status, Path("out.mp4").exists()) == (phase, True, "cancelled", False)
    with pytest.raises(dain.CancelledError):
        job.result()
    result = interpolate("in.mp4", "out.mp4", segment_seconds=0.25, progress=lambda _: gate.open_for(job))
    assert (result.segments_resumed, len(read_clip("out.mp4").frames)) == (segments_kept, 24)
    assert names_in(Path()) == ["in.mp4", "out.mp4"]


def test_a_cancelled_scan_reads_no_further(monkeypatch):
    gate = Gate(monkeypatch, FrameTimes, "add")
    job = start()
    assert gate.reached.wait(PATIENCE) and job.cancel()
    gate.open_for(job)
    assert gate.calls == 1


def test_a_job_that_is_publishing_completes(monkeypatch):
    gate = Gate(monkeypatch, Publisher, "publish")
    job = start()
    assert gate.reached.wait(PATIENCE)
    threading.Timer(0.6, gate.opened.set).start()
    assert (job.cancel(), job.result().frames_out, names_in(Path())) == (False, 24, ["in.mp4", "out.mp4"])


def test_leaving_the_block_cancels_a_batch_and_keeps_what_is_done():
    write_clip("long.mp4", 48)
    with dain.start_job(dain.interpolate_videos, ["in.mp4", "long.mp4"], model=CrossFade(0.02)) as job:
        next(event for event in job.events() if event.input == "long.mp4")
    assert (job.status, names_in(Path())) == ("cancelled", ["in.2x.mp4", "in.mp4", "long.mp4"])


@pytest.mark.slow
def test_a_job_on_several_devices_is_cancelled_and_keeps_its_segments(tmp_path):
    assert_cancels_and_resumes(tmp_path, device="cpu,cpu")


def test_the_time_left_ignores_a_slow_start_and_follows_the_speed():
    estimate = TimeLeft().estimate
    assert estimate(0, 0, 10_000) is None
    at_ten_a_second = [estimate(20 + step, 1 + 10 * step, 10_000) for step in range(100)]
    assert at_ten_a_second[1] == pytest.approx(998.9) and at_ten_a_second[-1] == pytest.approx(900.9)
    at_one_a_second = [estimate(120 + step, 992 + step, 10_000) for step in range(200)]
    assert at_one_a_second[-1] == pytest.approx(10_000 - 1191)
    assert estimate(400, 1200, None) is None

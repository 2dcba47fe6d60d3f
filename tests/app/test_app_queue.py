"""The queue: progress, cancelling, resuming, and surviving whatever happens to a page or a process."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from app_harness import Page, pan, read_video, wait_for, write_video

import dain

pytestmark = [pytest.mark.slow, pytest.mark.posix]

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")

LONG = {"factor": "16", "segment_seconds": "0.5", "lossless": True}


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    """And the frames that an unbroken job makes of it."""
    path = write_video(tmp_path_factory.mktemp("long") / "long.mp4", pan(48))
    return path, read_video(dain.interpolate_video(path, path.with_name("whole.mp4"), **LONG).output)


@pytest.fixture
def source(long_clip, tmp_path):
    (tmp_path / "long.mp4").write_bytes(long_clip[0].read_bytes())
    return tmp_path / "long.mp4"


def wait_for_a_segment(folder):
    wait_for(lambda: list(folder.glob("*.dain-job/*.segment")), "a segment")


def command_of(pid):
    """Empty once the process has ended."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text()
    return ""


def workers_of(app):
    pid = app.process.pid
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def test_a_job_shows_progress_in_two_tabs_and_resumes_after_a_cancel(page, app, source, long_clip):
    app.enqueue(source, **LONG)
    page.press("Queue")
    page.shows(".job .status", " left")
    assert "of 768" in page.text(".job .status")
    wait_for_a_segment(source.parent)
    page.press("Cancel", ".job")
    page.shows(".job .status", "Cancelled at")
    assert not (source.parent / "long.16x.mp4").exists()
    first_tab = page.browser.current_window_handle
    page.browser.switch_to.new_window("tab")
    page.browser.get(f"http://127.0.0.1:{app.port}/#queue")
    page.press("Resume", ".job")
    page[".job.running"]
    page.browser.close()
    page.browser.switch_to.window(first_tab)
    page.shows(".job .status", "Resumed, and done")
    assert np.array_equal(read_video(source.parent / "long.16x.mp4"), long_clip[1])


@on_linux
def test_the_queue_survives_a_kill_and_the_page_finds_the_new_app(own_app, blank_browser, source, long_clip):
    page = Page(blank_browser, own_app.start()).open("queue")
    own_app.enqueue(source, **LONG)
    own_app.enqueue(write_video(source.with_name("next.mp4")))
    wait_for_a_segment(source.parent)
    page.shows("#device", "Running on")
    workers, port = workers_of(own_app), own_app.port
    assert len(workers) == 2
    own_app.process.kill()
    own_app.stop()
    page.shows("#banners", "dain is not running")
    wait_for(lambda: not any(map(command_of, workers)), "the workers to end")
    assert own_app.start().port == port
    # The tab that the new start opens sets the cookie, which all tabs share.
    page.run("fetch(arguments[0])", own_app.address)
    page.shows("#queue-status", "2 done")
    assert page.text("#banners") == "" and "Resumed" in page.text(".job:first-child")
    assert np.array_equal(read_video(source.parent / "long.16x.mp4"), long_clip[1])
    page.press("Clips")
    page.wait_for_preview()
    page.press("Quit")
    page.shows("#closed", "dain has quit")
    assert own_app.process.wait(60) == 0


@on_linux
def test_a_crash_of_a_worker_ends_one_job_and_discarding_it_leaves_nothing(page, app, source):
    app.enqueue(source, **LONG)
    app.enqueue(write_video(source.with_name("next.mp4")))
    wait_for_a_segment(source.parent)
    os.kill(next(pid for pid in workers_of(app) if "--background" in command_of(pid)), signal.SIGKILL)
    page.press("Queue")
    page.shows("#queue-status", "1 done · 1 failed")
    page.shows(".job.failed", "stopped without warning")
    page.press("Discard")
    wait_for(lambda: sorted(os.listdir(source.parent)) == ["long.mp4", "next.2x.mp4", "next.mp4"], "tidying")


def test_a_failed_job_names_its_cause_and_can_be_tried_again(page, app, tmp_path):
    whole = write_video(tmp_path / "late.mkv", codec="ffv1").read_bytes()
    (tmp_path / "half.mkv").write_bytes(whole[: len(whole) // 2])
    clips = app.add(tmp_path / "late.mkv", tmp_path / "half.mkv")
    (tmp_path / "late.mkv").unlink()
    app.call("jobs/add", clips=clips)
    page.press("Queue")
    page.shows("#queue-status", "2 failed")
    page.shows(".job:first-child .note", "late.mkv: no such file")
    (tmp_path / "late.mkv").write_bytes(whole)
    page.press("Try again")
    page.press("Carry on with what can be read", "#queue")
    page.shows("#queue-status", "2 done")
    page.shows(".job:last-child .note", "half.mkv is truncated or damaged")


@pytest.mark.parametrize(("format", "options"), [(".mov", {"codec": "prores"}), ("/", {})])
def test_a_result_that_browsers_cannot_play_is_converted_for_the_page(page, app, tmp_path, format, options):
    app.enqueue(write_video(tmp_path / "in.mp4"), format=format, **options)
    page.press("Queue")
    page.press("Play", "#queue")
    page.shows("#player-note", "a small, silent copy")
    wait_for(lambda: page.run("return document.querySelector('video').currentTime > 0"), "playback")
    assert page["video"].get_property("videoWidth") == 96
    assert page["video"].get_property("duration") == pytest.approx(1, abs=0.05)


def test_a_result_goes_to_the_chosen_folder_and_leads_there(page, app, tmp_path):
    for name in ("xdg-open", "open"):
        app.add_program(name, f'echo "$@" > "{tmp_path}/shown"')
    (tmp_path / "results").mkdir()
    app.add(write_video(tmp_path / "in.mp4"))
    page.shows("#output-name", "in.2x.mp4")
    page.press("Change")
    page.press("results", "#entries")
    page.shows("#listing-note", "no folders inside")
    page.press("Save here")
    page.shows("#output-folder", "results")
    page.press("Start")
    page.press("Show in folder", "#queue")
    assert str(tmp_path / "results") in wait_for(lambda: "".join(map(Path.read_text, tmp_path.glob("shown"))))
    (tmp_path / "results" / "in.2x.mp4").unlink()
    page.press("Play", "#queue")
    page.shows("#player-note", "in.2x.mp4 is no longer in")


def test_a_second_start_leads_to_the_running_app(app):
    second = subprocess.run(app.command, env=app.environment, capture_output=True, text=True, timeout=60)
    assert (second.returncode, second.stdout.strip()) == (0, app.address)


@pytest.mark.parametrize("is_newer", [True, False])
def test_a_store_that_cannot_be_read_is_named_and_left_alone(own_app, is_newer):
    own_app.data.mkdir()
    store = own_app.data / "app.sqlite"
    if is_newer:
        sqlite3.connect(store).execute("PRAGMA user_version = 999").connection.close()
    else:
        store.write_bytes(b"no database" * 100)
    before = store.read_bytes()
    run = subprocess.run(own_app.command, env=own_app.environment, capture_output=True, text=True, timeout=60)
    assert run.returncode == 1 and str(store) in run.stderr and "Traceback" not in run.stderr
    assert store.read_bytes() == before

import json
import os

import pytest
import torch

from dain import InputError, interpolate_video, interpolate_videos, load_model
from dain.cli import main
from dain.jobs import engines
from dain.jobs.planning import plan
from dain.pipeline.device import placement
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import names_in, read_clip, write_clip


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "library"
    folder.mkdir()
    write_clip(folder / "2.mp4", 2)
    (folder / "3.mp4").write_text("not a video")
    write_clip(folder / "10.avi", 3, "mpeg4")
    write_clip(folder / "10.mkv", 4)
    (folder / "notes.txt").write_text("stray")
    return folder


def test_a_batch_loads_one_model_goes_past_a_bad_file_and_skips_what_is_done(library, monkeypatch, capsys):
    loads = []
    monkeypatch.setattr(engines, "get_model", lambda name, _: loads.append(name) or CrossFade())
    assert main(["interpolate", "library", "-o", "out"]) == 2
    outputs = library.parent / "out"
    lengths = {name: len(read_clip(outputs / name).frames) for name in names_in(outputs)}
    assert (lengths, loads) == ({"2.2x.mp4": 4, "10.avi.2x.mkv": 6, "10.mkv.2x.mkv": 8}, ["fast"])
    table = capsys.readouterr().err.replace(os.sep, "/").splitlines()[-6:]
    assert [row.split()[:4] for row in table[1:3]] == [
        ["library/2.mp4", "done", "2", "4"],
        ["library/3.mp4", "failed", "library/3.mp4", "is"],
    ]
    assert table[-1] == "3 done, 0 skipped, 1 failed"

    write_clip(library / "3.mp4", 2)
    assert main(["interpolate", "library", "-o", "out", "--json"]) == 0
    items = json.loads(capsys.readouterr().out)["items"]
    assert [item["status"] for item in items] == ["skipped", "done", "skipped", "skipped"]
    assert items[1]["result"]["frames_out"] == 4


def test_outputs_beside_their_inputs_are_not_inputs_of_the_next_run(library):
    interpolate_videos(library, model=CrossFade())
    before = names_in(library)
    items = interpolate_videos(library, model=CrossFade(), overwrite=True)
    assert [item.status for item in items] == ["done", "failed", "done", "done"]
    assert names_in(library) == before


def test_a_missing_file_fails_alone(library):
    items = interpolate_videos(["missing.mp4", library / "2.mp4"], "out", model=CrossFade())
    assert [(item.status, str(item.error)) for item in items] == [
        ("failed", "missing.mp4: no such file"),
        ("done", "None"),
    ]


def test_two_inputs_never_share_an_output(library):
    write_clip(library.parent / "2.mp4", 2)
    with pytest.raises(InputError, match="would both become"):
        interpolate_videos(["2.mp4", library / "2.mp4"], "out", model=CrossFade())


def test_one_video_is_not_a_batch(library):
    with pytest.raises(InputError, match="interpolate_videos"):
        interpolate_video(library, "out")


def statuses(inputs, output=None, **options):
    items = interpolate_videos(inputs, output, **{"model": CrossFade(), **options})
    return {item.input.name: item.status for item in items}


@pytest.fixture
def races(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "races").mkdir()
    write_clip(folder / "race.mp4", 4)
    return folder


def test_videos_that_are_only_named_like_outputs_are_done(races):
    for name in ("race.60fps.mov", "race.120fps.mp4", "race.2x.mp4"):
        write_clip(races / name, 2)
    write_clip(races / "race.dv.m2v", 2, "mpeg2video")
    interpolate_video(write_clip("other.mp4", 3), races / "race.finish.mp4", model=CrossFade())
    assert statuses(races, "out") == dict.fromkeys(names_in(races), "done")


def test_each_earlier_output_has_a_row_that_says_so(races, capsys, monkeypatch):
    monkeypatch.setattr(engines, "get_model", lambda *_: CrossFade())
    for name in ("race.smooth.mkv", "race.3x.gif"):
        interpolate_video(races / "race.mp4", races / name)
    assert main(["interpolate", "races", "-o", "out", "--json"]) == 0
    report, table = capsys.readouterr()
    reasons = [item["reason"] for item in json.loads(report)["items"] if item["status"] == "skipped"]
    assert ["named like an output of race.mp4" in reasons[0], reasons[1]] == [True, "dain made it from race.mp4"]
    assert all(reason in table for reason in reasons) and "1 done, 2 skipped, 0 failed" in table


@pytest.mark.parametrize(
    "trial", [{"end": 0.1}, {"start_frame": 2}, {"cuts": False}, {"crf": 40}, {"model": "splat"}], ids=str
)
def test_an_output_of_another_part_or_other_options_is_not_done(trial, races):
    before = interpolate_video(races / "race.mp4", **{"model": CrossFade(), **trial}).output.read_bytes()
    (item,) = interpolate_videos(races, model=CrossFade())
    assert (item.status, "--overwrite" in str(item.error), item.output.read_bytes()) == ("failed", True, before)
    assert statuses(races, **trial, segment_seconds=1) == {"race.mp4": "skipped"}
    assert statuses(races, overwrite=True) == {"race.mp4": "done"}
    assert statuses(races) == {"race.mp4": "skipped"}


def test_an_output_of_a_video_that_was_replaced_is_not_done(races):
    statuses(races)
    write_clip(races / "race.mp4", pan(4, seed=1))
    assert statuses(races) == {"race.mp4": "failed"}


@pytest.mark.parametrize(("name", "codec", "pix_fmt"), [("a.gif", "gif", "rgb8"), ("a.y4m", "rawvideo", "yuv420p")])
def test_an_output_without_tags_is_known_by_its_length(name, codec, pix_fmt, races):
    write_clip(name, 8, codec, pix_fmt, rate=10)
    runs = [{"end": 0.7}, {"end": 0.7}, {}, {"overwrite": True}, {}]
    assert [statuses([name], **options)[name] for options in runs] == ["done", "skipped", "failed", "done", "skipped"]


def test_a_shipped_model_is_the_same_by_name_and_loaded(races):
    assert statuses(races, model="splat") == {"race.mp4": "done"}
    assert statuses(races, model=load_model("splat")) == {"race.mp4": "skipped"}


@pytest.mark.parametrize("error", [IndexError("list index"), MemoryError(), RuntimeError("in a kernel")], ids=repr)
@pytest.mark.parametrize("place", ["scan", "model"])
def test_no_file_ends_a_batch_whatever_it_raises(place, error, races, monkeypatch):
    owner, name = (plan, "open_source") if place == "scan" else (CrossFade, "render")
    function, errors = getattr(owner, name), [error]

    def fails_once(*arguments, **keywords):
        if errors:
            raise errors.pop()
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, fails_once)
    write_clip(races / "second.mp4", 2)
    first, second = interpolate_videos(races, "out", model=CrossFade())
    assert f"race.mp4 failed with {type(error).__name__}" in str(first.error)
    assert (second.status, names_in(races.parent / "out")) == ("done", ["second.2x.mp4"])


def test_the_progress_callback_may_still_stop_a_batch(races):
    with pytest.raises(ZeroDivisionError):
        statuses(races, progress=lambda _: 1 / 0)


def test_each_file_tries_the_device_again_and_says_if_it_is_still_full(races, monkeypatch):
    def full_device(model, device):
        if device.type != "cpu":
            raise torch.OutOfMemoryError
        return model

    monkeypatch.setattr(placement, "on_device", full_device)
    monkeypatch.setattr(engines, "choose_devices", lambda *_: [torch.device("mps")])
    write_clip(races / "second.mp4", 48)
    items = interpolate_videos(races, "out", model=CrossFade(), segment_seconds=1)
    assert [(item.result.device, "runs on the CPU" in item.result.notices[0]) for item in items] == [("cpu", True)] * 2

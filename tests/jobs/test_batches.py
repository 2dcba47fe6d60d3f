import json
import os

import pytest

from dain import InputError, interpolate_video, interpolate_videos
from dain.cli import main
from dain.jobs import engines
from tests.pipeline.doubles import CrossFade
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

import dataclasses
from fractions import Fraction
from pathlib import Path

import pytest

from dain.jobs.engines.tasks import plan_tasks
from dain.jobs.folder.segments import SegmentFolder
from dain.jobs.planning.inputs import find_inputs
from dain.jobs.planning.plan import open_source, plan_job
from dain.media.containers import MP4, Y4M
from dain.media.read.video import file_source
from dain.notices import Notices
from dain.options import Settings
from tests.pipeline.doubles import pan
from tests.video.clips import interpolate, write_clip


def clip(path, keyframe_every):
    options = {"x264-params": f"keyint={keyframe_every}:scenecut=0"}
    return write_clip(path, pan(100, 16, 16, step=1), rate=10, options=options)


@pytest.mark.parametrize(
    ("keyframe_every", "missing", "expected"),
    [
        (10, range(10), [range(index, index + 1) for index in range(10)]),
        (1000, range(10), [range(5), range(5, 10)]),
        (1000, [0, 1, 2, 3, 7], [range(2), range(2, 4), range(7, 8)]),
        (60, range(10), [range(3), range(3, 6), range(6, 8), range(8, 10)]),
    ],
)
def test_two_workers_decode_no_gop_more_than_twice(keyframe_every, missing, expected, tmp_path):
    source = open_source(find_inputs(clip(tmp_path / "in.mp4", keyframe_every)), Settings(), Notices())
    job, folder = (
        plan_job(source, MP4, Settings(), (), Notices()),
        SegmentFolder(Path(), "", list(map(Fraction, range(10)))),
    )
    assert plan_tasks(job, folder, missing, workers=2) == expected


def test_one_worker_decodes_a_long_gop_once(tmp_path, monkeypatch):
    decode, frames = file_source.decode, []
    monkeypatch.setattr(file_source, "decode", lambda *given: (frames.append(0) or item for item in decode(*given)))
    assert interpolate(clip(tmp_path / "in.mp4", 1000), None, factor=1, segment_seconds=1).segments == 10
    assert 100 <= len(frames) < 200


@pytest.mark.parametrize(
    ("container", "lines", "factor", "workers", "on_a_gpu", "on_a_cpu"),
    [
        (MP4, 1080, 7, 1, 1, 1),
        (MP4, 1080, 11, 1, 1, 3),
        (MP4, 2160, 11, 1, 1, 5),
        (MP4, 360, 41, 1, 3, 3),
        (MP4, 720, 41, 2, 2, 6),
        (Y4M, 1080, 41, 1, 1, 3),
        (Y4M, 1080, 81, 2, 6, 6),
    ],
)
def test_segments_are_shorter_where_they_take_longer(container, lines, factor, workers, on_a_gpu, on_a_cpu, tmp_path):
    settings = Settings(factor=Fraction(factor))
    source = open_source(find_inputs(clip(tmp_path / "in.mp4", 10)), settings, Notices())
    job = plan_job(source, container, settings, (), Notices())
    source.picture = dataclasses.replace(source.picture, width=lines * 16 // 9, height=lines)
    assert [len(job.segment_starts(workers, on_cpu)) for on_cpu in (False, True)] == [on_a_gpu, on_a_cpu]
